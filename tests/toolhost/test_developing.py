"""What someone who writes Tools relies on: tracebacks, the vendor's options, and a file that is loaded again."""

import sys
import threading
from contextlib import asynccontextmanager
from datetime import timedelta

import anyio
import pytest

from duale_tui import current_tool_context
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.events import Notice, ToolCallEnded, ToolCallRaised
from duale_tui.sdk.tools import STOP_HELD_FOR
from duale_tui.toolhost import execution, toolset
from duale_tui.toolhost.host import serve_tools
from duale_tui.toolhost.tools import tool
from duale_tui.toolhost.toolset import ToolSet
from tests.clocks import eventually
from tests.toolhost.stage import TASK, FedBackend, following, request


@pytest.fixture(autouse=True)
def no_pause_between_attempts(monkeypatch):
    monkeypatch.setattr(execution, "RETRY_PAUSE_SECONDS", (0, 0))


@asynccontextmanager
async def hosting(backend, tools, **options):
    """Give a function that submits and follows a Task, and returns the list that its events arrive in."""
    async with (
        serve_tools(backend, tools, clock=backend.clock, approve=None, **{"data_dir": None} | options) as served,
        background_tasks() as group,
    ):

        async def start(task_id=TASK):
            seen, after = [], str(len(backend.events))

            async def deliver(envelope):
                seen.append(envelope.event)

            await served.submit(request(task_id))
            group.start_soon(lambda: served.follow(task_id, deliver, after=after, until=None))
            return seen

        yield served, start


@pytest.mark.parametrize("name", ["mock", "live"])
async def test_a_traceback_reaches_the_user_without_locals_or_secrets_and_never_the_backend(name):
    @tool(description="Fail.")
    def broken(key: str) -> str:
        private = key.upper()
        raise KeyError(f"no row for {key}" if private else "")

    backend = FedBackend(name)
    async with hosting(backend, ToolSet([broken], secrets=["our-token"])) as (_, start):
        seen = await start()
        backend.call("broken", key="our-token")
        sent = await backend.answer()
    (shown,) = [event.traceback for event in seen if isinstance(event, ToolCallRaised)]
    assert f'File "{__file__}"' in shown.splitlines()[1]
    assert shown.endswith("KeyError: 'no row for [secret]'")
    assert "OUR-TOKEN" not in shown
    assert "no row" not in sent.model_dump_json()


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_call_is_retried_and_knows_its_context(backend, is_async):
    contexts = []

    def flaky() -> str:
        contexts.append(current_tool_context())
        return "done" if len(contexts) == 3 else 1 / 0

    async def flaky_later() -> str:
        return flaky()

    marked = tool(description="Try.", retries=2, timeout=timedelta(seconds=9))(flaky_later if is_async else flaky)
    async with following(backend, marked):
        backend.call(marked.name)
        assert (await backend.answer()).output == "done"
    due = backend.clock.now() + timedelta(seconds=9)
    seen = [(each.task_id, each.tool_call_id, each.attempt, each.deadline_at) for each in contexts]
    assert seen == [(TASK, "call-1", attempt, due) for attempt in (1, 2, 3)]
    assert current_tool_context() is None


async def test_no_attempt_follows_a_stop(backend):
    attempts = []

    @tool(description="Pay.", retries=5)
    async def pay() -> str:
        attempts.append(await follower.served.stop(TASK, "Enough"))
        raise OSError

    async with following(backend, pay) as follower:
        backend.call("pay")
        assert ((await backend.answer()).outcome, len(attempts)) == ("failed", 1)


@pytest.mark.parametrize(
    ("transform", "read"), [(lambda error: f"Sorry: {error}", "Sorry: private"), (lambda error: 1 / 0, "fail raised")]
)
async def test_an_error_transform_words_what_the_model_reads(backend, transform, read):
    @tool(description="Fail.", error_transform=transform)
    def fail() -> str:
        raise ValueError("private")

    async with following(backend, fail):
        backend.call("fail")
        assert (await backend.answer()).output.startswith(read)


async def test_a_changed_file_serves_the_next_task_unless_it_is_broken(backend, tmp_path, monkeypatch):
    def write(body):
        head = "from duale_tui import tool\nimport rates_beside\n@tool(description='Rate.')\ndef rate() -> str:\n"
        (tmp_path / "tools.py").write_text(f"{head}    {body}\n")

    async def run(number):
        seen = await start(f"task-00000{number}")
        backend.call("rate", f"call-{number}")
        (ended,) = await eventually(lambda: {event.result for event in seen if isinstance(event, ToolCallEnded)})
        backend.end()
        return ended, " ".join(event.message for event in seen if isinstance(event, Notice))

    monkeypatch.delitem(sys.modules, "rates_beside", raising=False)
    (tmp_path / "rates_beside.py").write_text("RATE = '1'")
    write("return 'old ' + rates_beside.RATE")
    async with hosting(backend, ToolSet(file=tmp_path / "tools.py")) as (_, start):
        assert await run(1) == ("old 1", "")
        write("return 'newer ' + rates_beside.RATE")
        assert await run(2) == ("newer 1", "tools.py changed, and was loaded again for this Task.")
        (tmp_path / "rates_beside.py").write_text("RATE = '22'")
        assert (await run(3))[0] == "newer 22"
        write("return (")
        output, notice = await run(4)
    assert output == "newer 22"
    assert "has the earlier Tools" in notice
    assert "tools.py, line 5: SyntaxError" in notice


@pytest.mark.parametrize(("late_by", "outcome"), [(-1, "blocked"), (1, "succeeded")])
@pytest.mark.parametrize("same_process", [True, False])
async def test_a_stop_that_came_ahead_of_its_task_lapses(backend, pay, tmp_path, late_by, outcome, same_process):
    async with (
        hosting(backend, ToolSet([pay]), data_dir=tmp_path) as (served, start),
        hosting(backend, ToolSet(), data_dir=tmp_path) as (other, _),
    ):
        await (served if same_process else other).stop(TASK, "Too early")
        backend.clock.jump(seconds=STOP_HELD_FOR.total_seconds() + late_by)
        await start()
        backend.call("pay", amount=1)
        assert (await backend.answer()).outcome == outcome


LEAKS = [
    "raise ValueError(API_KEY)",
    "raise ValueError(os.environ['VENDOR_TOKEN'])",
    "raise ToolError('our-own-0123456789')",
    "int(api_key='sk-0123456789')",
    "raise OSError('https://example.com/?q=1&access_token=' + 'ab0123' + '456789')",
    "raise OSError('postgres://ann:' + 'pw0123' + '456789@db/x')",
]
HEAD = "import os\nfrom duale_tui import ToolError, tool\nAPI_KEY = 'global-0123456789'\n"


@pytest.mark.parametrize("line", LEAKS)
async def test_neither_an_exception_nor_a_load_error_shows_a_key(backend, tmp_path, monkeypatch, caplog, line):
    monkeypatch.setenv("VENDOR_TOKEN", "vendor-0123456789")
    (file := tmp_path / "tools.py").write_text(f"{HEAD}{line}\n")
    with pytest.raises(UsageError, match=r"tools\.py, line 4") as at_load:
        ToolSet(file=file, secrets=["our-own-0123456789"])
    file.write_text(f"{HEAD}@tool(description='Leak.')\ndef leak() -> str:\n    {line}\n")
    async with hosting(backend, ToolSet(file=file, secrets=["our-own-0123456789"])) as (_, start):
        seen = await start()
        backend.call("leak")
        sent = await backend.answer()
    assert "[secret]" in str(seen)
    assert "0123456789" not in f"{at_load.value}{seen}{sent}{caplog.text}"


async def test_a_module_that_a_tool_imports_when_called_is_loaded_again_and_its_faults_have_its_line(tmp_path):
    tool_text = "@tool(description='Rate.')\ndef rate() -> int:\n    import late_rates\n    return late_rates.RATE\n"
    (file := tmp_path / "tools.py").write_text(HEAD + tool_text)
    (tmp_path / "late_rates.py").write_text("RATE = 1")
    tools = ToolSet(file=file)
    assert tools.tools["rate"]() == 1
    await tools.refresh()
    assert tools.take_notice() is None
    (tmp_path / "late_rates.py").write_text("RATE = 22")
    await tools.refresh()
    assert (tools.tools["rate"](), bool(tools.take_notice())) == (22, True)
    (tmp_path / "late_rates.py").write_text("\nRATE = 1 / 0")
    file.write_text(f"{HEAD}import late_rates\n{tool_text}")
    await tools.refresh()
    assert "late_rates.py, line 2: ZeroDivisionError" in tools.fault


async def test_a_file_that_hangs_as_it_loads_does_not_hold_up_tasks(tmp_path, monkeypatch):
    (file := tmp_path / "tools.py").write_text(f"{HEAD}@tool(description='One.')\ndef one() -> int: ...\n")
    tools = ToolSet(file=file)
    monkeypatch.setattr(toolset, "LOAD_SECONDS", 0.01)
    monkeypatch.setattr(sys, "released", threading.Event(), raising=False)
    file.write_text("import sys\nreleased = sys.released\nreleased.wait()")
    await tools.refresh()
    sys.released.set()
    await eventually(lambda: not tools._one_thread.locked())
    assert ("did not finish loading" in tools.fault, list(tools.tools)) == (True, ["one"])


async def test_a_key_is_hidden_when_its_module_raised_inside_a_task_group(backend):
    client = {"API_KEY": "plain-words-of-a-key"}
    exec("async def fetch(): raise ValueError(f'refused: {API_KEY}')", client)

    @tool(description="Fetch.")
    async def fetch_all() -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(client["fetch"])

    async with following(backend, fetch_all) as follower:
        backend.call("fetch_all")
        await backend.answer()
    (shown,) = [event.traceback for event in follower.seen if isinstance(event, ToolCallRaised)]
    assert "refused: [secret]" in shown
    assert client["API_KEY"] not in shown
