"""Going on from a Task that had Tools which this command lacks."""

import anyio
import pytest

from duale_tui import ask, create_sdk, tool

TOOLS = 'from duale_tui import tool\n@tool(description="Refund an order.")\ndef refund() -> str:\n    return "Done"'


@pytest.fixture(autouse=True)
def programs_task(data_dir):
    @tool(description="Refund an order.")
    def refund() -> str:
        return "Done"

    async def program():
        async with create_sdk(tools=[refund]) as sdk:
            await (await ask("Which prices can rise?", sdk=sdk, task_id="of-a-program")).model()

    anyio.run(program)


@pytest.mark.parametrize("how", ["--reply", "--continue"])
def test_it_names_them_and_starts_nothing_unasked(cli, how):
    refused = cli("run", "And now?", how, "of-a-program")
    assert (refused.status, "refund" in refused.err, "--yes" in refused.err) == (2, True, True)
    assert len(cli("list", "--json").lines) == 1
    assert cli("run", "And now?", how, "of-a-program", "--yes").status == 0


def test_nothing_is_asked_if_the_tools_are_given_or_the_task_is_only_followed(cli, tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    assert cli("run", "And now?", "--reply", "of-a-program", "--tools", "tools.py").status == 0
    assert cli("run", "Which prices can rise?", "--task-id", "of-a-program").status == 0
