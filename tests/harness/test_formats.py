import socket

import pytest

from duale_tui.harness import limits
from duale_tui.harness.work.formats import FormatError, read_answer
from duale_tui.sdk.errors import RefusedError
from duale_tui.sdk.events import Answer
from duale_tui.sdk.requests import SchemaFormat
from tests.harness.bench import open_bench

DAYS = SchemaFormat(
    json_schema={
        "type": "object",
        "properties": {"days": {"$ref": "#/$defs/count"}},
        "required": ["days"],
        "$defs": {"count": {"type": "integer"}},
    }
)


@pytest.mark.parametrize(
    ("wanted", "text"),
    [
        ("json", '[1, {"a": "```"}]'),
        ("yaml", "  a: 1\n  b: [2]"),
        ("xml", '<?xml version="1.0"?>\n<a b="é"/>'),
        ("csv", 'a,b\n1,"two\nlines"'),
        ("html", "<p>Text"),
    ],
)
@pytest.mark.parametrize("wrapping", ["{}", "\n{}\n", "```\n{}\n```", " ````any\r\n{}\r\n````\n"])
def test_a_well_formed_answer_is_taken_with_or_without_a_code_fence(wanted, text, wrapping):
    assert read_answer(wrapping.format(text), wanted) == Answer(completion=text)


def test_prose_is_left_exactly_as_it_came():
    assert read_answer("```sh\nls\n```\n", "markdown").completion == "```sh\nls\n```\n"


@pytest.mark.parametrize(
    ("wanted", "text", "fault"),
    [
        ("json", 'Here it is: {"a": {"b": 1}, "c"', "not valid JSON"),
        ("json", "[NaN]", "NaN"),
        pytest.param("json", "[" * 100_000, "too deeply", id="bottomless"),
        ("yaml", "a: [1", "not valid YAML"),
        ("yaml", "I could not find it.", "mapping or list"),
        ("xml", "<a><b></a>", "not well-formed"),
        ("csv", "a,b\n1,2,3", "row 2 has 3 fields"),
        ("csv", 'a,"b', "not valid CSV"),
        ("csv", "```csv\n```", "empty"),
        (DAYS, "[90]", "not a JSON object"),
        (DAYS, '{"days": "ninety"}', r"\$.days"),
    ],
)
def test_a_malformed_answer_is_described(wanted, text, fault):
    with pytest.raises(FormatError, match=fault):
        read_answer(text, wanted)


@pytest.mark.parametrize(
    ("wanted", "text"),
    [
        ("json", '{"a": [1, "} ]"]}'),
        ("json", "[1, 2]"),
        ("yaml", "notice period: 90 days\nparties:\n  - Acme"),
        ("xml", "<a>\n  <b>Text.</b>\n</a>"),
        ("csv", "name,note\nAcme,It ends."),
        ("html", "<html><p>Text</p></html>"),
    ],
)
@pytest.mark.parametrize(
    "talk",
    [
        "Sure, here it is:\n```\n{}\n```\nAnything else?",
        "Here is what I found [1]:\n\n{}\n\nLet me know if you need more, please.",
        "I have read the contract.\n\n{}",
        "Here is the YAML or whatever you asked for:\n{}\nHope this helps.",
        "{}\n\nI hope that helps!",
        "Run this first:\n```sh\nls\n```\nThe result:\n~~~\n{}\n~~~",
    ],
)
def test_an_answer_is_taken_out_of_the_talk_around_it(wanted, text, talk):
    assert read_answer(talk.format(text), wanted) == Answer(completion=text)


@pytest.mark.parametrize(
    ("wanted", "text"),
    [
        ("yaml", "key terms of the deal:\n- notice\n\nnote: It ends."),
        ("yaml", "Date of signature:\nKey terms agreed:\n\n  - notice"),
        ("csv", "Findings.\nIt ends.\nIt renews."),
        ("yaml", "example: |\n  ```\n  a: 1\n  ```"),
        ("csv", 'code,note\n"a\n```\nb\n```\n",It ends.'),
        ("csv", "Notice, in days,Ends?\n1,2,3"),
        ("html", "Dear Ann,\n<b>Yes</b>, it ends."),
        ("html", "<pre>\n```\nls\n```\n</pre>"),
    ],
)
def test_data_that_resembles_talk_is_kept(wanted, text):
    assert read_answer(text, wanted) == Answer(completion=text)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('It is {"days": 30}, or perhaps {"days": 90}.', "more than one"),
        ('Like {"days": 1}, so: {"days": 9,}', "not valid JSON"),
        ('{"days": 1e999}', "too large"),
    ],
)
def test_no_answer_is_guessed(text, fault):
    with pytest.raises(FormatError, match=fault):
        read_answer(text, DAYS)


def test_a_very_long_csv_field_is_accepted():
    text = "a,b\n1," + "x" * 140_000
    assert read_answer(text, "csv").completion == text


async def test_a_broken_answer_is_sent_back_without_tools_and_the_repair_is_not_inherited():
    async with open_bench({"Ask": ['{"days": "90"}', '```json\n{"days": 90}\n```']}) as bench:
        task = await bench.run("Ask", response_format=DAYS)
        await bench.run("Branch", task, response_format="text")
    assert task.state.outcome.result == Answer(validated_data={"days": 90})
    assert bench.context("Ask")[1] == ("reply", '{"days": "90"}')
    assert 'is not of type "integer"' in bench.context("Ask")[2][1]
    assert not bench.model.turns_for("Ask")[1].tools
    assert bench.context("Branch") == [("instruction", "Ask"), ("instruction", "Branch")]


async def test_repair_is_bounded_and_then_the_task_fails():
    async with open_bench({"Ask": ["Ninety days."]}) as bench:
        task = await bench.run("Ask", response_format="json")
    assert task.outcome == "ANSWER_FORMAT_INVALID"
    assert len(bench.model.turns) == 1 + limits.MAX_REPAIRS


@pytest.mark.parametrize(
    ("schema", "fault"),
    [
        ({"type": "thing"}, r"\$.type"),
        ({"$schema": 7}, "not a string"),
        ({"properties": {"a": {"pattern": "("}}}, "regex"),
        ({"properties": {"a": {"$ref": "#/$defs/missing"}}}, "not inside it"),
        ({"$ref": "#"}, "without end"),
        ({"type": "array"}, "does not describe an object"),
    ],
)
async def test_an_unusable_schema_is_refused_at_submission(schema, fault):
    async with open_bench() as bench:
        with pytest.raises(RefusedError, match=fault):
            await bench.start("Ask", response_format=SchemaFormat(json_schema=schema))


async def test_a_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        schema = {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"}
        async with open_bench() as bench:
            with pytest.raises(RefusedError, match="nothing is fetched"):
                await bench.start("Ask", response_format=SchemaFormat(json_schema=schema))
        with pytest.raises(BlockingIOError):
            server.accept()
