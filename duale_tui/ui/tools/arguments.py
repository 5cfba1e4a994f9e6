"""A Tool's JSON Schema as a list of arguments that a person can read."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from duale_tui.text.schemas import Schema, referent

MAX_DEPTH = 5

_LIMITS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "multipleOf": "a multiple of {}",
    "minLength": "length at least {}",
    "maxLength": "length at most {}",
    "minItems": "at least {} in the list",
    "maxItems": "at most {} in the list",
    "pattern": "matching {}",
    "default": "default {}",
}


class Argument(NamedTuple):
    depth: int
    """Above 0 for a member of another argument."""
    name: str
    facts: str
    """Such as "integer, required, at least 1"."""
    description: str


def arguments_of(root: Schema) -> Iterator[Argument]:
    """References can multiply a small schema, so take only as many as can be shown."""
    return _members(root, root, ())


def _members(root: Schema, schema: Schema, around: tuple[int, ...]) -> Iterator[Argument]:
    for holder in _objects(root, schema, 0):
        if id(holder["properties"]) in around or len(around) == MAX_DEPTH:
            continue  # a tree's nodes hold more nodes
        for name, written in holder["properties"].items():
            member = _resolved(root, written)
            facts = [_kind(root, member, 0), *["required"] * (name in _list(holder.get("required")))]
            told = [member, *_choices(root, member)]
            facts += [text.format(_json(each[key])) for each in told for key, text in _LIMITS.items() if key in each]
            yield Argument(len(around), name, ", ".join(facts), str(member.get("description") or ""))
            yield from _members(root, member, (*around, id(holder["properties"])))


def _objects(root: Schema, written: object, depth: int) -> Iterator[Schema]:
    """Yield the objects with members that a schema describes: itself, its choices, or its list's items."""
    schema = _resolved(root, written)
    if isinstance(schema.get("properties"), dict):
        yield schema
    if depth < 2:
        for inner in (*_choices(root, schema), schema.get("items"), schema.get("additionalProperties")):
            yield from _objects(root, inner, depth + 1)


def _kind(root: Schema, written: object, depth: int) -> str:
    schema = _resolved(root, written)
    if values := [schema["const"]] if "const" in schema else _list(schema.get("enum")):
        return " or ".join(map(_json, values))
    if depth < 2 and "type" not in schema and (choices := _choices(root, schema)):
        return " or ".join(dict.fromkeys(_kind(root, choice, depth + 1) for choice in choices))
    if schema.get("type") == "array":
        return f"list of {_kind(root, schema['items'], depth + 1)}" if depth < 3 and schema.get("items") else "list"
    kind = " or ".join(map(str, _list(schema.get("type")) or [schema.get("type", "anything")]))
    return f"{kind} ({schema['format']})" if "format" in schema else kind


def _choices(root: Schema, schema: Schema) -> list[Schema]:
    return [_resolved(root, each) for key in ("anyOf", "oneOf", "allOf") for each in _list(schema.get(key))]


def _resolved(root: Schema, written: object) -> Schema:
    if not isinstance(written, dict):
        return {}
    return target | written if isinstance(target := referent(root, written.get("$ref")), dict) else written


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
