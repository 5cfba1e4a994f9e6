import socket

import pytest

from duale_tui.harness import limits
from duale_tui.harness.formats import FormatError, read_answer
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
        ("json", 'Here it is: {"a": 1}', "not valid JSON"),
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


async def test_a_broken_answer_is_sent_back_without_tools_and_the_repair_is_not_inherited():
    async with open_bench({"Ask": ['{"days": "90"}', '```json\n{"days": 90}\n```']}) as bench:
        task = await bench.run("Ask", response_format=DAYS)
        await bench.run("Branch", task, response_format="text")
    assert task.state.outcome.result == Answer(validated_data={"days": 90})
    assert bench.context("Ask")[1] == ("reply", '{"days": "90"}')
    assert "is not of type 'integer'" in bench.context("Ask")[2][1]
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
