"""What the harness costs with 100 Tasks streaming 20 deltas a second and 4 streaming 200, each followed and stored.

Run it with `python -m tests.benchmarks.harness_streams`.
"""

import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio

from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.events import ContentDelta
from duale_tui.sdk.requests import TaskRequest
from tests.benchmarks.figures import note
from tests.harness.scripted import ScriptedModel, scripted_harness

RATES = [20] * 100 + [200] * 4
TICKS_PER_SECOND = 200
SECONDS = 5


async def produce(writers):
    """Write for every Task from one timer, so that little of what is measured is the model's own cost."""
    started, cpu = time.perf_counter(), time.process_time()
    for tick in range(SECONDS * TICKS_PER_SECOND):
        for place, (write, rate) in enumerate(writers):
            if (tick + place) % (TICKS_PER_SECOND // rate) == 0:
                write(f"{time.perf_counter()} ")
        await anyio.sleep(max(started + (tick + 1) / TICKS_PER_SECOND - time.perf_counter(), 0))
    return (time.process_time() - cpu) / (time.perf_counter() - started)


async def main(data_dir):
    writers, delays = [], []

    async def hand_over(turn, output):
        writers.append((output.write, int(turn.messages[0].text)))
        await anyio.sleep_forever()

    async def deliver(envelope):
        if type(envelope.event) is ContentDelta:
            now = time.perf_counter()
            delays.extend(now - float(written) for written in envelope.event.delta.split())

    async def follow(request):
        await harness.follow(request.task_id, deliver, until=request.answer_due)

    idle = await produce([(len, rate) for rate in RATES])
    model = ScriptedModel(default=[hand_over])
    async with scripted_harness(model, data_dir=data_dir) as harness, background_tasks() as group:
        for rate in RATES:
            deadline = datetime.now(UTC) + timedelta(minutes=30)
            await harness.submit(request := TaskRequest(instruction=str(rate), deadline=deadline, response_stream=True))
            group.start_soon(follow, request)
        while len(writers) < len(RATES):
            await anyio.sleep(0.1)
        busy = await produce(writers)
    note(f"{len(delays) / SECONDS:.0f} deltas/s cost {busy:.1%} of a core, of which {idle:.1%} is the benchmark's own")
    centiles = statistics.quantiles(delays, n=100)
    note(f"from model to follower: median {centiles[49] * 1000:.2f} ms, 99th centile {centiles[98] * 1000:.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        anyio.run(main, Path(folder))
