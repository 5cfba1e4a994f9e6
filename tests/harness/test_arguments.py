"""Arguments that break a Tool's schema, but whose meaning is plain."""

import pytest

from duale_tui.harness.models.model import Call
from tests.harness.bench import open_bench
from tests.harness.scripted import tool

SCHEMA = {
    "type": "object",
    "properties": {
        "count": {"type": "integer"},
        "price": {"anyOf": [{"type": "number"}, {"type": "null"}]},
        "urgent": {"type": "boolean"},
        "part_name": {"type": "string"},
        "size": {"enum": ["small", "large"]},
        "tags": {"type": "array", "items": {"type": "string"}},
        "box": {"$ref": "#/$defs/box"},
    },
    "additionalProperties": False,
    "$defs": {"box": {"type": "object", "properties": {"sides": {"type": "array", "items": {"type": "integer"}}}}},
}


async def order(arguments):
    invocations = []
    tools = [tool("order", parameters=SCHEMA, invocations=invocations)]
    async with open_bench({"Ask": [Call("order", arguments), "Done."]}, tools=tools) as bench:
        task = await bench.run("Ask")
    return task.calls[0], [invocation.arguments for invocation in invocations]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"count": " 5", "price": "19.99", "part_name": "007"}, {"count": 5, "price": 19.99, "part_name": "007"}),
        ({"count": "5.0", "urgent": "True", "price": "null"}, {"count": 5, "urgent": True, "price": None}),
        ({"part_name": 6204, "size": "Large", "urgent": 0}, {"part_name": "6204", "size": "large", "urgent": False}),
        ({"tags": "steel", "count": [5]}, {"tags": ["steel"], "count": 5}),
        ({"tags": '["a", "b"]', "box": '{"sides": ["1", 2]}'}, {"tags": ["a", "b"], "box": {"sides": [1, 2]}}),
        ({"count": None, "size": "", "part_name": "None"}, {"part_name": "None"}),
        ({"PartName": "bolt"}, {"part_name": "bolt"}),
        ({"arguments": {"count": "5"}}, {"count": 5}),
    ],
)
async def test_an_obvious_meaning_is_accepted_and_the_trace_shows_what_ran(written, meant):
    call, ran = await order(written)
    assert repr(ran) == repr([meant]) == repr([call.arguments])


@pytest.mark.parametrize(
    "written",
    [
        {"count": "five"},
        {"count": "1,000"},
        {"count": 5.5},
        {"count": True},
        {"count": [1, 2]},
        {"price": "1e999"},
        {"price": float("inf")},
        {"part_name": 3.10},
        {"tags": "a, b"},
        {"urgent": "maybe"},
        {"colour": "red"},
    ],
)
async def test_anything_doubtful_goes_back_to_the_model(written):
    call, ran = await order(written)
    assert (call.outcome, ran) == ("failed", [])
    assert "call it again" in call.result
