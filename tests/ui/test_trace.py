from duale_tui.sdk.events import ProviderRequest, ToolUse, Usage
from tests.ui.driving import LIVE


def with_every_outcome(task):
    task.executor("main", "Main work")
    task.turn("main", 1, requests=[ProviderRequest(seconds=1, usage=Usage(input_tokens=1200, output_tokens=34))])
    task.executor("research", "Document research", "main", "Find the notice period")
    for name, outcome in [("good", "succeeded"), ("broken", "failed"), ("barred", "blocked")]:
        task.call(name, f"{name}_tool", "research", query=f"{name} query")
        task.end(name, outcome, result=f"{name} result")
    task.call("slow", "slow_tool", "research", order=7)
    task.clock.advance(seconds=2)
    task.end("slow", "unknown", timed_out=True)
    task.executor_done("research")


async def test_the_tree_shows_executors_calls_outcomes_and_usage(app):
    async with app() as user:
        task = await user.send("Work")
        with_every_outcome(task)
        task.complete("Done.")
        await user.sees("Completed", "▼ Main work  1,234 tokens", "  ▼ Document research", "1,200 tokens in, 34 out")
        await user.sees("    ✓ good_tool", "    ✗ broken_tool", "    ⊘ barred_tool", "    ◔ slow_tool", "Timed out")
        # Once in the trace's summary, and once on the pane, so that it is noticed with the trace folded away.
        await user.sees("? 1 Outcome unknown", "1 Tool Call of unknown outcome · 1 Tool Call failed")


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
        await user.press("ctrl+g", "t", "+", "g", "j", "j", "j", "j", "space", "j", "j")
        tree = user.app.main.stage.trace.tree_view
        assert tree.selected.name == "Part C1"
        for name in names:
            task.call(f"call-{name}", f"tool_{name}", name)
        await user.sees("tool_A2", "tool_D2", "▶ Part B0", without=["Part B1", "tool_B0"])
        assert tree.selected.name == "Part C1"
        await user.click("▶")
        await user.sees("tool_B2")


async def test_a_branchs_trace_links_to_its_parent(app):
    async with app() as user:
        for instruction in ("The parent", "The branch"):
            (await user.send(instruction)).executor("main", "Main work")
        await user.sees("Trace of 2 · continues 1")
        await user.click("↰ The parent")
        await user.sees("Trace of 1")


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
        await user.sees("tool2999", "Trace of 1")
        await user.settles()
        tree, drawn, painted = user.app.main.stage.trace.tree_view, set(), set()
        row, refresh = tree.row, tree.refresh
        monkeypatch.setattr(tree, "row", lambda index, width: drawn.add(index) or row(index, width))
        monkeypatch.setattr(tree, "refresh", lambda *regions: painted.update(regions) or refresh(*regions))
        task.end("c2995", "failed")
        await user.sees("✗ tool2995")
        assert (len(drawn), len(painted)) == (tree.size.height, 1)
