"""A process to be killed: `python -m tests.harness.doomed DATA_DIR TASK_ID` prints each event that it is delivered."""

import sys
from pathlib import Path

import anyio

from duale_tui.testing import Gate, Say, call
from tests.harness.bench import open_bench
from tests.harness.scripted import tool

SCRIPT = {
    "Parent": [call("look"), Say("Paying", calls=[call("pay"), call("look")])],
}


async def main(data_dir, task_id):
    async def show(envelope):
        print(envelope.cursor, envelope.event.model_dump_json(), flush=True)

    async with open_bench(SCRIPT, tools=[tool("look", "Page 4"), tool("pay", gate=Gate())], data_dir=data_dir) as bench:
        request = bench.request("Parent", task_id=task_id, response_stream=True)
        await bench.harness.submit(request)
        await bench.harness.follow(task_id, show, until=request.answer_due)


if __name__ == "__main__":
    anyio.run(main, Path(sys.argv[1]), sys.argv[2])
