import pytest

from duale_tui import validation
from duale_tui.text.schemas import UnusableSchemaError, alternatives
from duale_tui.validation import check_schema, mismatch

SENTENCE = "This sentence has many words and it ends in a full stop."


@pytest.mark.parametrize("pattern", ["^([A-Za-z0-9]+ ?)*$", r"^(?=T)([A-Za-z0-9]+ ?)*\1$"])
def test_a_pattern_that_backtracks_ends_as_a_mismatch(pattern):
    assert mismatch({"properties": {"a": {"pattern": pattern}}}, {"a": SENTENCE}).startswith("at $.a, ")


def test_a_price_is_a_multiple_of_a_cent():
    assert mismatch({"multipleOf": 0.01}, 19.99) is None
    assert mismatch({"multipleOf": 0.01}, 19.995)


def test_a_recursive_schema_is_applied():
    tree = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#"}}}}
    assert "$.children[0].children" in mismatch(tree, {"children": [{"children": 5}]})


def test_a_schema_that_takes_exponential_time_is_refused(monkeypatch):
    monkeypatch.setattr(validation, "CHECK_SECONDS", 1)
    levels = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    with pytest.raises(UnusableSchemaError, match="took more than"):
        check_schema({"$defs": {**levels, "d60": {"type": "object"}}, "$ref": "#/$defs/d0"})


def test_formats_are_annotations_and_an_unknown_dialect_is_read_as_the_latest():
    assert mismatch({"$schema": "http://json-schema.org/draft-07/schema#", "format": "date"}, "soon") is None
    assert mismatch({"$schema": "urn:ours", "type": "integer"}, "5")


@pytest.mark.parametrize(
    ("pattern", "fits", "does_not"),
    [
        (r"^[\w-.]+$", "a-.", "/"),
        (r"^[.-\w]+$", "a-.", "/"),
        (r"^[a-c\d-x]+$", "b1-x", "e"),
        (r"^[+--]$", ",", "a"),
        ("^[^]$", "\n", "ab"),
        ("^a[]?$", "a", "a]"),
        ("^{a}{2}$", "{a}}", "aa"),
        (r"^\<\é\>$", "<é>", "é"),
        (r"^\p{L}{1,2}\\$", "é\\", "1\\"),
    ],
)
def test_a_pattern_means_what_it_does_in_javascript(pattern, fits, does_not):
    for_values = {"properties": {"pattern": {"pattern": pattern}}}
    assert mismatch(for_values, {"pattern": fits}) is None
    assert mismatch(for_values, {"pattern": does_not})
    for_names = {"patternProperties": {pattern: {}}, "additionalProperties": False}
    assert mismatch(for_names, {fits: 1}) is None
    assert mismatch(for_names, {does_not: 1})


def test_alternatives_follow_references_and_combinations():
    root = {"$defs": {"named": {"type": "object", "properties": {"name": {}}, "required": ["name"]}}}
    schema = {
        "description": "Who",
        "anyOf": [{"allOf": [{"$ref": "#/$defs/named"}, {"required": ["age"]}]}, {"type": ["string", "null"]}],
    }
    assert alternatives(root, schema) == [
        {"description": "Who", "type": "object", "properties": {"name": {}}, "required": ["name", "age"]},
        {"description": "Who", "type": "string"},
        {"description": "Who", "type": "null"},
    ]


@pytest.mark.parametrize(
    "schema", [{"$ref": "#"}, {"anyOf": [{"$ref": "#"}] * 9}, {"allOf": [{"anyOf": [{}, {}]}] * 60}]
)
def test_a_schema_that_multiplies_without_end_has_no_alternatives(schema):
    assert alternatives(schema, schema) == []
