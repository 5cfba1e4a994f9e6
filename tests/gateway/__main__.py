import argparse
import shlex
import signal

from tests.gateway.server import serve_gateway

parser = argparse.ArgumentParser(prog="python -m tests.gateway", description="Serve a stand-in for Duale AI.")
parser.add_argument("--pace", type=float, default=1, help="the offline model's delays; 0 is instant")
parser.add_argument("--scenario", help="run every Task as this harness scenario")
options = parser.parse_args()

ENDINGS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
signal.pthread_sigmask(signal.SIG_BLOCK, ENDINGS)
with serve_gateway(pace=options.pace) as gateway:
    gateway.scenario = options.scenario
    print("\n".join(f"export {name}={shlex.quote(value)}" for name, value in gateway.env.items()), flush=True)
    signal.sigwait(ENDINGS)
