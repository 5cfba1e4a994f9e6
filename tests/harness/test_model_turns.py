"""What a model reports during a turn, and what is kept of it."""

from dataclasses import replace

from duale_tui.harness.models.model import Call, ProviderFields, Reply
from duale_tui.harness.models.scripted import USAGE
from duale_tui.sdk.events import ModelRetrying, ProviderRequest, ReasoningDelta, ToolCallProgressed
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.trace import ModelTurn
from duale_tui.testing import Gate, Say, call, delegate
from tests.clocks import eventually
from tests.harness.bench import on_disk, open_bench, query
from tests.harness.scripted import tool


def thinking(thought, step):
    async def turn(_, output):
        output.think(thought)
        return step

    return turn


async def test_reasoning_streams_from_the_main_work_and_is_kept_with_each_turn():
    script = {
        "Ask": [thinking("First", delegate("Part")), thinking("Last", "Done.")],
        "Part": [thinking("Aside", "Ok")],
    }
    async with open_bench(script) as bench:
        task = await bench.run("Ask", response_stream=True)
    assert [(each.generation, each.delta) for each in task.events(ReasoningDelta)] == [(1, "First"), (2, "Last")]
    assert [span.reasoning for span in task.state.trace.spans if isinstance(span, ModelTurn)] == ["First", "Aside"]
    assert [turn.reasoning for turn in task.state.answer_turns] == ["Last"]
    assert (task.outcome, task.state.trace.usage, task.state.usage) == ("Done.", USAGE + USAGE, USAGE + USAGE + USAGE)


async def test_a_retry_is_shown_until_the_model_is_heard_from_and_discards_the_failed_attempt():
    gate = Gate()

    async def turn(turn, output):
        output.think("Lost")
        output.write("Lost")
        output.retrying("The server is busy.", 2, turn.due)
        return Say(gate, "Done.")

    async with open_bench({"Ask": [turn]}) as bench:
        task = await bench.start("Ask", response_stream=True)
        await task.until(lambda: task.events(ModelRetrying))
        assert (task.state.retry.attempt, task.state.reasoning.text, task.state.preview.text) == (2, "", "")
        gate.open()
        assert (await task.ended()).state.retry is None


async def test_a_branch_on_another_model_gets_the_work_with_its_provider_fields(tmp_path):
    of_reply = ProviderFields("small", "http://a", {"reasoning_content": "Hm"})
    of_call = replace(of_reply, fields={"signature": {"bytes": [1]}}, call_id="functions.look:0")
    script = {"Ask": [Reply(calls=(Call("look", {}, provider=of_call),), provider=of_reply), "Done."]}
    small, large = (Origin(backend="local", identity="default", model=name) for name in ("small", "large"))
    async with open_bench(script, tools=[tool("look", "Page 4")], data_dir=tmp_path, origin=small) as bench:
        parent = await bench.run("Ask")
    async with open_bench(data_dir=tmp_path, origin=large) as bench:
        await bench.run("Branch", parent)
    _, reply, result, _ = bench.model.turns[0].messages
    assert (reply.provider, reply.calls[0].provider, result.text) == (of_reply, of_call, "Page 4")


async def test_a_task_is_stopped_at_its_token_limit_but_keeps_an_answer_already_written():
    script = {"Long": [call("look", page=1), call("look", page=2), "Done."], "Short": [call("look"), "Done."]}
    async with open_bench(script, tools=[tool("look")], token_limit=20) as bench:
        long, short = await bench.run("Long"), await bench.run("Short")
    assert long.state.outcome.reason == "It used 22 tokens, and token_limit is 20."
    assert (len(long.calls), short.outcome) == (1, "Done.")


def reading_pages(count, bodies):
    async def turn(turn, output):
        bodies.append({"model": "m", "messages": [{"content": message.text} for message in turn.messages]})
        output.record(ProviderRequest(seconds=1), bodies[-1], {"content": "Reading", "reasoning": "Hm"})
        return call("look", page=len(bodies)) if len(bodies) < count else "Done."

    return [turn]


async def test_each_request_is_read_back_as_sent_from_any_harness_and_each_message_is_stored_once(tmp_path):
    bodies, page = [], "word " * 500
    script = dict.fromkeys(["Ask", "Branch"], reading_pages(3, bodies))
    async with open_bench(script, tools=[tool("look", page)], data_dir=tmp_path) as bench:
        branch = await bench.run("Branch", parent := await bench.run("Ask"))
    turns = [(parent, "main.1"), (parent, "main.2"), (parent, "answer.1"), (branch, "answer.1")]
    async with open_bench(data_dir=tmp_path) as bench, open_bench(data_dir=tmp_path, identity="other") as stranger:
        exchanges = [await bench.harness.model_exchange(task.task_id, turn_id) for task, turn_id in turns]
        assert await stranger.harness.model_exchange(parent.task_id, "main.1") is None
    assert exchanges == [(body, {"content": "Reading", "reasoning": "Hm"}) for body in bodies]
    assert query(tmp_path, "SELECT count(*) FROM parts WHERE instr(part, ?)", page) == [(1,)]


async def test_forgetting_a_task_erases_it_from_the_requests_of_its_branches(tmp_path):
    async with open_bench(data_dir=tmp_path) as bench:
        branch = await bench.run("Branch", parent := await bench.run("Confidential"))
        exchange = await bench.harness.model_exchange(branch.task_id, "answer.1")
        assert [message["content"] for message in exchange.request["messages"]] == ["Confidential", "Branch"]
        await bench.harness.forget([parent.task_id])
        assert await bench.harness.model_exchange(branch.task_id, "answer.1") is None
    assert not on_disk(tmp_path, "Confidential")


async def test_the_data_of_an_image_is_not_stored_with_a_request():
    async def turn(_, output):
        image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
        output.record(ProviderRequest(seconds=1), {"messages": [{"content": [image]}]})
        return "Done."

    async with open_bench({"Ask": [turn]}) as bench:
        exchange = await bench.harness.model_exchange((await bench.run("Ask")).task_id, "answer.1")
    assert "data:image/png;base64,[4 characters" in str(exchange.request)


async def test_a_result_says_how_much_of_it_the_model_was_shown():
    script = {"Ask": [[call("long"), call("short")], "Done."]}
    async with open_bench(script, tools=[tool("long", "¤" * 9000), tool("short")], room=750) as bench:
        task = await bench.run("Ask")
    assert [each.characters_shown for each in task.calls] == [bench.context_text("Ask").count("¤"), None]


async def test_a_long_carried_answer_gives_way_to_the_users_words_which_are_what_recall_finds():
    words, answer = "Why is that so?", "".join(f"zebra{number} " for number in range(5000))
    script = {"Find": [[call("recall_search", query="zebra7"), call("recall_search", query="why")], "Done."]}
    async with open_bench(script, room=750) as bench:
        await bench.run(words, replies_to=answer)
        found = await bench.run("Find")
    (shown,) = bench.model.turns[0].messages
    assert len(shown.text_to_send) <= 3000
    assert shown.text == words
    assert shown.replies_to.startswith("zebra0 zebra1 ")
    assert [words in each.result for each in found.calls] == [False, True]


async def test_progress_is_shown_at_a_limited_rate_and_the_latest_line_is_not_lost():
    invocations, gate = [], Gate()
    tools = [tool("look", gate=gate, invocations=invocations)]
    async with open_bench({"Ask": [call("look"), "Done."]}, tools=tools) as bench:
        task = await bench.start("Ask")
        await eventually(lambda: invocations)
        for page in range(100):
            invocations[0].progress(f"Page {page}")
        bench.clock.jump(seconds=1)
        await task.until(lambda: task.calls and task.calls[0].progress == "Page 99")
        gate.open()
        await task.ended()
        invocations[0].progress("Too late")
    assert [each.message for each in task.events(ToolCallProgressed)] == ["Page 0", "Page 99"]


async def test_a_model_is_told_whether_it_has_answered_this_task_so_that_it_can_wait_for_its_server():
    async with open_bench({"Ask": [call("look"), "Done."]}, tools=[tool("look")]) as bench:
        await bench.run("Ask")
    assert [turn.was_answered for turn in bench.model.turns] == [False, True]
