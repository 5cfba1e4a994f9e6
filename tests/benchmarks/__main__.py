"""Runs the benchmarks. Each is a generator that prints its figures, and yields whether each of its targets was met."""

import argparse
import os
import platform
import re
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

import psutil

from tests.benchmarks import library_view, resting, stored, streaming, table
from tests.benchmarks.bench import Bench
from tests.benchmarks.figures import note
from tests.benchmarks.terminal import NotPaintedError


def script(module, description):
    """A benchmark of one layer, with no terminal. It is a program of its own, which fails if it misses a target."""

    def benchmark(bench):
        yield subprocess.run(bench.command(f"tests.benchmarks.{module}"), env=bench.env).returncode == 0

    benchmark.__doc__ = description
    return benchmark


def retrieval(bench):
    """How often search and the offline model find a labelled span. It needs --questions"""
    if bench.questions:
        command = bench.command("tests.benchmarks.retrieval", bench.questions)
        yield subprocess.run(command, env=bench.env).returncode == 0
    else:
        note("skipped")


BENCHMARKS = {
    "panes": streaming.panes,
    "large-panes": streaming.large_panes,
    "crowd": streaming.crowd,
    "stop": streaming.stop,
    "deltas": streaming.deltas,
    "giant-blocks": streaming.giant_blocks,
    "large-answers": stored.large_answers,
    "stopped-preview": stored.stopped_preview,
    "transcript": stored.transcript,
    "compared-pair": stored.compared_pair,
    "library-view": library_view.library_view,
    "table": table.table,
    "first-frame": resting.first_frame,
    "help": resting.help_text,
    "run": resting.short_run,
    "idle": resting.idle,
    "sitting": resting.sitting,
    "archive": stored.archive,
    "journal": script("journal", "Start-up, paging, search and forgetting in the journal alone"),
    "library": script("library", "Index 2,000 documents, and reopen the index"),
    "retrieval": retrieval,
    "streams": script("streams", "150 live streams at once, and a Stop among them"),
    "harness-streams": script("harness_streams", "What the harness costs with 104 Tasks streaming"),
}


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks",
        description="Drive the app through a terminal. The status is 1 if a target is missed.",
        epilog="\n".join(f"{name:16} {benchmark.__doc__}" for name, benchmark in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="the benchmarks to run; all of them by default")
    parser.add_argument(
        "--seconds", type=float, default=15, help="how long each load lasts; a p99 needs the default, 15"
    )
    parser.add_argument(
        "--profile",
        type=Path,
        metavar="FILE",
        help="profile the app: with py-spy if it is installed (.svg is a flame graph, .json is for speedscope, and "
        "anything else is folded stacks), or else with cProfile. Each further start of the app gets a numbered file",
    )
    parser.add_argument("--questions", type=Path, metavar="FOLDER", help="the question sets for retrieval")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(BENCHMARKS)}")
    if not 1 <= arguments.seconds <= 600:
        parser.error("--seconds should be from 1 to 600")
    return arguments


def hardware():
    named = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()) if psutil.LINUX else None
    cores = len(os.sched_getaffinity(0)) if psutil.LINUX else os.cpu_count()
    return (
        f"{named[1] if named else platform.machine()}, {cores} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}, Textual {version('textual')}, "
        f"load average {os.getloadavg()[0]:.1f}"
    )


def main():
    arguments, began, missed = parse_arguments(), monotonic(), []
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that no app is left running
    print(hardware())
    with TemporaryDirectory(prefix="duale-tui-bench-") as scratch:
        bench = Bench(Path(scratch), arguments.seconds, arguments.profile, arguments.questions)
        for name in arguments.names or BENCHMARKS:
            print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
            try:
                verdicts = list(BENCHMARKS[name](bench))
            except NotPaintedError as error:
                note(f"MISSED  {error}")
                bench.show_crashes()
                verdicts = [False]
            if not all(verdicts):
                missed.append(name)
    print(f"\n{'MISSED: ' + ', '.join(missed) if missed else 'Every target was met'} ({monotonic() - began:.0f} s)")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
