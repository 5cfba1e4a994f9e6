"""One Tools file, from the command line, on the harness and over the live wire."""

import json
import os
import sys

import anyio
import pytest

from duale_tui.harness.models.model import Call, Reply
from tests.gateway.fixtures import start_gateway  # noqa: F401
from tests.harness.chat.server import calling, model_server, saying

TOOLS = '''
import threading
from pathlib import Path

from duale_tui import ToolError, tool

@tool
def pay(amount: int) -> dict:
    """Pay an invoice."""
    with Path(__file__).with_name("payments").open("a") as payments:
        print(amount, file=payments)
    return {"paid": amount}

@tool
async def refund() -> None:
    """Refund an invoice."""
    raise ToolError("Nothing to refund")

@tool(confirm=True)
def close_account() -> None:
    """Close the account."""

@tool(timeout=0.2)
def hang() -> None:
    """Never return."""
    threading.Event().wait()
'''
CALLS = (Call("pay", {"amount": 5}), Call("refund", {}), Call("close_account", {}), Call("hang", {}))


class Payer:
    """The service's model: it makes each call in turn."""

    async def room(self, turn):
        return 100_000

    async def reply(self, turn, output):
        made = sum(message.role == "result" for message in turn.messages)
        return Reply("Done") if made == len(CALLS) else Reply(calls=(CALLS[made],))


@pytest.mark.parametrize("backend", ["local", "live"])
async def test_the_same_file_works_on_both(backend, tmp_path, start_gateway):  # noqa: F811
    (tools := tmp_path / "mine.py").write_text(TOOLS)
    environment = os.environ | (start_gateway(model=Payer()).env if backend == "live" else {})

    async def duale_tui(*arguments):
        main = "import sys; from duale_tui.cli import main; sys.exit(main())"
        options = ["--json", "--tools", tools, "--data-dir", tmp_path / "data"]
        process = await anyio.run_process([sys.executable, "-c", main, *arguments, *options], env=environment)
        return [json.loads(line) for line in process.stdout.splitlines()]

    async with model_server(*(calling(call.name, **call.arguments) for call in CALLS), saying("Done")) as server:
        model = ["--model", "smol", "--model-url", server.url] if backend == "local" else []
        lines = await duale_tui("run", "Settle up", "--backend", backend, *model)
        await duale_tui("watch", lines[0]["task_id"])

    paid, refunded, closed, *_ = [line for line in lines if line["type"] == "trace.tool_call.ended"]
    assert (paid["outcome"], json.loads(paid["result"])) == ("succeeded", {"paid": 5})
    assert (refunded["outcome"], refunded["result"]) == ("failed", "Nothing to refund")
    assert closed["outcome"] == "blocked"
    assert lines[-1]["result"]["completion"] == "Done"
    assert (tmp_path / "payments").read_text() == "5\n"
