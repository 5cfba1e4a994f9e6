"""With 150 live streams open, do all of them receive events, and how soon is a Stop accepted?

Run as `python -m tests.benchmarks.streams`. The gateway has its own process, so each figure is the client's.
"""

import multiprocessing
import os
import statistics
import sys
import time
from contextlib import AsyncExitStack

import anyio
from pydantic import SecretStr

from duale_tui.live.backend import open_live
from duale_tui.sdk.clock import SystemClock
from duale_tui.sdk.concurrency import background_tasks
from tests.benchmarks.figures import at_least, at_most, note, spread
from tests.benchmarks.load import HELD_DELTA_CHARACTERS, Load, LoadBackend
from tests.clocks import eventually
from tests.gateway.server import serve_gateway
from tests.harness.scripted import ScriptedModel, instruction_of
from tests.live.driving import start, watching

STREAMS = 150
BACKLOG = 50
REPLAYED = 200
STOPS = 20
STOP_TARGET_MS = 500


async def talk(turn, output):
    """The instruction is the number of deltas a second."""
    rate, began, written = int(instruction_of(turn)), anyio.current_time(), 0
    while True:
        output.write("word ")
        written += 1
        await anyio.sleep_until(began + (written - BACKLOG) / rate)


def serve(pipe, makes_load):
    source = {"backend": LoadBackend()} if makes_load else {"model": ScriptedModel(default=[talk])}
    with serve_gateway(**source) as gateway:
        pipe.send(gateway.env)
        pipe.recv()


async def measure_lag(lags):
    while True:
        before = time.perf_counter()
        await anyio.sleep(0.005)
        lags.append((time.perf_counter() - before - 0.005) * 1000)


def delta_count(watches):
    return sum(len(watch.of("content.delta")) for watch in watches)


async def many_streams(live):
    tasks = [await start(live, "2", response_stream=True) for _ in range(STREAMS)]
    lags, stops = [], []
    async with background_tasks() as group, AsyncExitStack() as stack:
        group.start_soon(measure_lag, lags)
        began = time.perf_counter()
        watches = [await stack.enter_async_context(watching(live, task)) for task in tasks]
        await eventually(lambda: all(watch.envelopes for watch in watches))
        note(f"{STREAMS} streams attached in {time.perf_counter() - began:.1f} s; worst loop lag {max(lags):.0f} ms")
        await eventually(lambda: all(len(watch.envelopes) > BACKLOG for watch in watches))
        before = [len(watch.envelopes) for watch in watches]
        await anyio.sleep(3)
        receiving = sum(len(watch.envelopes) > count for watch, count in zip(watches, before, strict=True))
        for task in tasks[:STOPS]:
            began = time.perf_counter()
            await live.stop(task.task_id, "Measured")
            stops.append((time.perf_counter() - began) * 1000)
            await anyio.sleep(0.05)
    note(f"Stop accepted: median {statistics.median(stops):.0f} ms, worst {max(stops):.0f} ms of {STOPS}")
    for task in tasks[STOPS:]:
        await live.stop(task.task_id, "Measured")
    all_receive = at_least("streams with new events within 3 s", receiving, STREAMS)
    return at_most("slowest Stop", max(stops), STOP_TARGET_MS, " ms") and all_receive


async def fast_streams(live):
    async with AsyncExitStack() as stack:
        tasks = [await start(live, "200", response_stream=True) for _ in range(4)]
        watches = [await stack.enter_async_context(watching(live, task)) for task in tasks]
        await anyio.sleep(1)
        count, cpu, seconds = delta_count(watches), time.process_time(), 4
        await anyio.sleep(seconds)
        cpu, count = time.process_time() - cpu, delta_count(watches) - count
    cost = f"{cpu / count * 1e6:.0f} µs of CPU each, {cpu / seconds:.0%} of a core"
    note(f"4 streams, {count / seconds:.0f} deltas/s in all: {cost}")


async def long_replays(live):
    """As when the app is opened again on many live Tasks that have streamed a lot meanwhile."""
    loads = [Load(seed=seed, held=REPLAYED * HELD_DELTA_CHARACTERS, rate=1) for seed in range(STREAMS)]
    tasks, lags = [await start(live, load.instruction, response_stream=True) for load in loads], []
    async with background_tasks() as group, AsyncExitStack() as stack:
        group.start_soon(measure_lag, lags)
        watches = [await stack.enter_async_context(watching(live, task)) for task in tasks]
        while any(len(watch.envelopes) <= REPLAYED for watch in watches):
            await anyio.sleep(0.1)
    note(f"loop lag while {STREAMS} streams each replay {REPLAYED} events: {spread(lags)}")


async def measure(env, work):
    token, endpoint = SecretStr(env["DUALEAI_TOKEN"]), env["DUALEAI_ENDPOINT"]
    async with open_live(token=token, endpoint=endpoint, clock=SystemClock()) as live:
        return await work(live)


async def many_then_fast(live):
    met = await many_streams(live)
    await fast_streams(live)
    return met


def through_gateway(work, *, makes_load=False):
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=serve, args=[theirs, makes_load], daemon=True)
    process.start()
    theirs.close()
    env = ours.recv()
    os.environ.update(SSL_CERT_FILE=env["SSL_CERT_FILE"], no_proxy="127.0.0.1")
    try:
        return anyio.run(measure, env, work)
    finally:
        ours.send("done")
        process.join()


if __name__ == "__main__":
    met = through_gateway(many_then_fast)
    through_gateway(long_replays, makes_load=True)
    sys.exit(not met)
