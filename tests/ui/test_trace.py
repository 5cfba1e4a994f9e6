import json

from duale_tui.harness.models.model import Message
from duale_tui.harness.work.fitting import _LEFT_OUT, ContextItem, _how_to_reread
from duale_tui.sdk.backend import ModelExchange
from duale_tui.sdk.events import (
    AnswerTurnEnded,
    ProviderRequest,
    Source,
    ToolCallProgressed,
    ToolCallRaised,
    ToolCallStarted,
    ToolResultShortened,
    ToolUse,
    Usage,
)
from duale_tui.ui.executors.panel import HIDE_TURNS
from tests.clocks import eventually
from tests.ui.driving import LIVE


def with_every_outcome(task):
    task.executor("main", "Main work")
    task.turn("main", 1, requests=[ProviderRequest(seconds=1, usage=Usage(input_tokens=1200, output_tokens=34))])
    task.executor("research", "Document research", "main", "Find the notice period")
    for name, outcome in [("good", "succeeded"), ("broken", "failed"), ("barred", "blocked")]:
        task.call(name, f"{name}_tool", "research", query=f"{name} query")
        task.end(name, outcome, result=f"{name} result")
    task.call("slow", "slow_tool", "research", order=7)
    task.clock.jump(seconds=2)
    task.end("slow", "unknown", timed_out=True)
    task.executor_done("research")


async def test_the_tree_shows_executors_calls_outcomes_and_usage(app):
    async with app() as user:
        task = await user.send("Work")
        with_every_outcome(task)
        task.complete("Done.")
        await user.sees("Completed", "Main work", "1,234 tokens", "▽ ✓ Document research  Find the notice period")
        await user.sees("✓ 1  ✗ 1  ? 1  ⊘ 1", "✗ broken_tool", "⊘ barred_tool", "◔ slow_tool", without=["good_tool"])
        # The pane says so too, so that it is noticed with the Executors folded away.
        await user.sees("Timed out", "1 Tool Call of unknown outcome · 1 Tool Call failed")
        await user.press("ctrl+g", "t", "space")
        await user.sees("▼ ✓ Document research", "✓ good_tool")
        await user.press("g", "enter")
        await user.sees("In the trace: 1,200 tokens in, 34 out")


async def test_the_filter_and_the_detail_view_give_the_next_step(app):
    async with app() as user:
        with_every_outcome(await user.send("Work"))
        await user.sees("slow_tool")
        await user.press("ctrl+g", "t", "+", "f")
        await user.sees("only calls that did not succeed", "broken_tool", "slow_tool", without=["good_tool"])
        await user.sees("query: broken query", "Result: broken result", "Fix the cause")
        await user.press("G", "enter")
        await user.sees("Timed out after 2.0s", "Look at the destination before repeating or compensating.", "order: 7")


async def test_the_cursor_and_folds_stay_while_twelve_executors_update(app):
    async with app() as user:
        task = await user.send("Work")
        task.executor("main", "Main work")
        names = []
        for branch in "ABCD":
            for depth in range(3):
                task.executor(f"{branch}{depth}", f"Part {branch}{depth}", names[-1] if depth else "main")
                names.append(f"{branch}{depth}")
        await user.sees("Part D2")
        await user.press("ctrl+g", "t", "+", "g", *"jjjjjj", "space", *"jjjjj")
        tree = user.app.main.stage.executors.tree_view
        assert tree.selected.name == "Part C1"
        for name in names:
            task.call(f"call-{name}", f"tool_{name}", name)
            task.end(f"call-{name}")
        await user.sees("✓ tool_B0", "▼ ● Part B0", without=["tool_A2", "tool_B1"])
        assert tree.selected.name == "Part C1"
        await user.click("▶")
        await user.sees("✓ tool_A2")


async def test_a_branchs_trace_links_to_its_parent(app):
    async with app() as user:
        for instruction in ("The parent", "The branch"):
            (await user.send(instruction)).executor("main", "Main work")
        await user.sees("▼ 1 The parent", "▼ 2 ↳1 The branch")
        y, row = next((y, row) for y, row in enumerate(user.screen.splitlines()) if "▼ 2 ↳1" in row)
        await user.drag((row.index("↳"), y), (row.index("↳"), y))
        await eventually(lambda: user.app.main.stage.deck.current.number == 1)
        assert user.app.main.stage.subject() == user.backend.requests[0].task_id


async def test_a_live_trace_claims_no_outcome_and_points_to_the_dashboard(app):
    async with app(origin=LIVE) as user:
        task = await user.send("Work")
        task.emit(ToolUse(timestamp=user.clock.now(), tool_call_id="c", name="web_search", input={}))
        task.complete("Done.")
        await user.sees("Completed", "web_search", "Not reported", "Dashboard", without=["Succeeded", "Main work"])


async def test_one_change_in_a_large_trace_draws_only_the_rows_in_view(app, monkeypatch):
    async with app() as user:
        task = await user.send("Work")
        task.executor("main", "Main work")
        for number in range(3000):
            task.call(f"c{number}", f"tool{number}")
        await user.sees("tool2999  and 2,999 more")
        task.end("c0", "failed")
        await user.press("ctrl+g", "t", "z")
        await user.sees("tool2998", "✗ 1")
        await user.settles()
        tree, drawn, painted = user.app.main.stage.executors.tree_view, set(), set()
        row, refresh = tree.row, tree.refresh
        monkeypatch.setattr(tree, "row", lambda index, width: drawn.add(index) or row(index, width))
        monkeypatch.setattr(
            tree, "refresh", lambda *regions, **how: painted.update(regions) or refresh(*regions, **how)
        )
        task.end("c2995", "failed")
        await user.sees("✗ tool2995")
        # The call's own row, and that of the Executor which counts it.
        assert (len(drawn), sum(region.height for region in painted)) == (tree.size.height, 2)


async def test_the_cursor_follows_the_latest_work_and_then_goes_to_the_first_call_that_did_not_succeed(app):
    async with app() as user:
        task = await user.send("Work")
        with_every_outcome(task)
        task.call("late", "late_tool")
        await user.press("ctrl+g", "t")
        await user.sees("▌      ● late_tool")
        task.complete("Done.")
        await user.sees("▌        ✗ broken_tool")


async def test_a_cursor_that_the_user_placed_stays_when_the_task_ends(app):
    async with app() as user:
        task = await user.send("Work")
        with_every_outcome(task)
        await user.sees("slow_tool")
        await user.press("ctrl+g", "t", "g")
        task.complete("Done.")
        await user.sees("Completed", "▌▼ 1 Work")


async def test_model_turns_stand_level_with_calls_and_stay_hidden_once_hidden(app):
    async with app() as user:
        task = await user.send("Work")
        with_every_outcome(task)
        await user.press("ctrl+g", "t", "z")
        await user.sees("┃       ◇ Model turn 1")
        await user.press("m")
        task.turn("main", 2)
        task.call("late", "late_tool", "main")
        await user.sees("▌      ● late_tool", "model turns hidden", without=["Model turn "])
        while await user.workspace.preferences.all() != {HIDE_TURNS: "yes"}:
            await user.pilot.pause()
    async with app() as user:
        with_every_outcome(await user.send("More work"))
        await user.press("ctrl+g", "t", "z")
        await user.sees("good_tool", "model turns hidden", without=["Model turn "])
        await user.press("m")
        await user.sees("◇ Model turn 1", without=["model turns hidden"])


async def test_a_row_gives_its_room_to_arguments_and_says_who_called_and_how_far_it_is(app):
    async with app(size=(100, 40)) as user:
        task, now = await user.send("Work"), user.clock.now()
        task.executor("main", "Main work")
        started = {"timestamp": now, "span_id": "s", "parent_span_id": "main", "name": "library_search"}
        task.emit(ToolCallStarted(**started, input={"query": "notice", "limit": 5}, by_application=True))
        task.end("s", "succeeded")
        task.call("c", "crawl")
        task.emit(ToolCallProgressed(timestamp=now, span_id="c", message="3 of 10 pages"))
        await user.sees("● crawl  3 of 10 pages")
        await user.press("ctrl+g", "t", "z")
        await user.sees("✓ library_search  (by the application)  notice · limit: 5", without=["Succeeded"])
        await user.press("enter")
        await user.sees("Progress: 3 of 10 pages")
        task.emit(ToolCallRaised(timestamp=now, span_id="c", traceback='  File "tools.py", line 6\nKeyError: 1'))
        task.end("c", "failed", result="It raised.")
        task.emit(ToolResultShortened(timestamp=now, span_id="c", characters_shown=4))
        await user.sees('File "tools.py", line 6', "only the first 4 characters")
        await user.press("G", "c")
        assert user.app.clipboard == '  File "tools.py", line 6\nKeyError: 1'


async def test_a_to_do_list_is_a_checklist(app):
    async with app() as user:
        task = await user.send("Work")
        task.call("t", "todo", "main", items=[{"text": "Read it", "done": True}, {"text": "Sum it up"}])
        await user.press("ctrl+g", "t")
        await user.sees("todo  1 of 2 done · Sum it up", "[✓] Read it", "[ ] Sum it up")


EXCHANGE = ModelExchange(
    {
        "model": "smol",
        "tools": [{"type": "function", "function": {"name": "lookup", "description": "Finds an order."}}],
        "messages": [
            {"role": "system", "content": "Rules. " * 200 + "The last rule."},
            {"role": "user", "content": [{"type": "text", "text": "Look"}, {"type": "image_url"}]},
            {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "lookup", "arguments": "{}"}}]},
            {
                "role": "tool",
                "tool_call_id": "1",
                "content": "Found" + _how_to_reread(ContextItem(Message("result", ""), "r1"), 5),
            },
            {"role": "user", "content": _LEFT_OUT.text},
        ],
    },
    {"role": "assistant", "content": "It is late.", "reasoning_content": "Think of dates."},
)


async def finished_with_an_answer_turn(user, monkeypatch, exchange):
    async def model_exchange(state, turn_id):
        return exchange if turn_id == "last" else None

    monkeypatch.setattr(user.workspace.backends, "model_exchange", model_exchange)
    task, now = await user.send("Work"), user.clock.now()
    requests = [ProviderRequest(seconds=1, usage=Usage(input_tokens=100, output_tokens=10))]
    task.executor("main", "Main work")
    task.turn("main", 1, requests=requests)
    task.emit(AnswerTurnEnded(timestamp=now, started_at=now, turn_id="last", requests=requests))
    task.complete("Done.")
    await user.sees("Completed")
    await user.press("ctrl+g", "t")
    await user.sees("▌▼ 1 Work")
    await user.press("enter")
    await user.sees("▌→ Answer turn 1", "100 tokens in, 10 out", "With the final answer: 200 tokens in, 20 out")
    await user.press("enter")


async def test_the_summary_leads_to_the_final_answers_request_which_can_be_copied(app, monkeypatch):
    async with app() as user:
        await finished_with_an_answer_turn(user, monkeypatch, EXCHANGE)
        await user.sees("Request: 5 messages", "1 Tool  lookup", "[image_url]", "dates.", "It is late.")
        await user.sees("4. tool lookup  (shortened)", "5. user  (messages left out)", without=["The last rule."])
        await user.click("System prompt")
        await user.sees("The last rule.")
        await user.press("y")
        assert json.loads(user.app.clipboard.encode()) == {"request": EXCHANGE.request, "reply": EXCHANGE.reply}


async def test_a_turn_with_no_record_says_so(app, monkeypatch):
    async with app(size=(100, 30)) as user:
        await finished_with_an_answer_turn(user, monkeypatch, None)
        await user.sees("There is no record of this turn's request.")


async def test_a_library_calls_source_opens_in_the_viewer(app, monkeypatch):
    opened = []

    async def open_source(app, workspace, state, source):
        opened.append(source)

    monkeypatch.setattr("duale_tui.ui.executors.dialog.open_source", open_source)
    async with app() as user:
        task = await user.send("Work")
        sources = [Source(document=name, place="Notice", start=0, end=9, version="v") for name in ("a.md", "b.md")]
        task.call("s", "library_search", "main", query="notice")
        task.end("s", "succeeded", sources=sources)
        await user.sees("▼ 1 Work")
        await user.press("ctrl+g", "t", "enter")
        await user.click("→ b.md, Notice")
        await eventually(lambda: opened == sources[1:])
