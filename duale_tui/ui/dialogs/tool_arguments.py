"""A Tool's JSON Schema as a list of arguments that a person can read."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from duale_tui.text.schemas import Schema, alternatives, properties_of, required_of

MAX_DEPTH = 5
MAX_CHOICES = 12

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


def _members(root: Schema, schema: object, around: tuple[Schema, ...]) -> Iterator[Argument]:
    for holder in _objects(root, schema, 0):
        properties = properties_of(holder)
        if properties in around or len(around) == MAX_DEPTH:
            continue  # a tree's nodes hold more nodes
        for name, member in properties.items():
            choices = alternatives(root, member)
            facts = [_kind(root, member, 0)]
            if name in required_of(holder):
                facts.append("required")
            facts += [text.format(_json(each[key])) for each in choices for key, text in _LIMITS.items() if key in each]
            description = next((str(each["description"]) for each in choices if each.get("description")), "")
            yield Argument(len(around), name, ", ".join(dict.fromkeys(facts)), description)
            yield from _members(root, member, (*around, properties))


def _objects(root: Schema, schema: object, depth: int) -> Iterator[Schema]:
    """Yield the objects with members that a schema describes: itself, its choices, or its list's items."""
    for choice in alternatives(root, schema)[:MAX_CHOICES]:
        if properties_of(choice):
            yield choice
        if depth < 2:
            for inner in (choice.get("items"), choice.get("additionalProperties")):
                yield from _objects(root, inner, depth + 1)


def _kind(root: Schema, schema: object, depth: int) -> str:
    kinds = (_plain_kind(root, choice, depth) for choice in alternatives(root, schema)[:MAX_CHOICES])
    return " or ".join(dict.fromkeys(kinds)) or "anything"


def _plain_kind(root: Schema, schema: Schema, depth: int) -> str:
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    if values and isinstance(values, list):
        return " or ".join(map(_json, values))
    if schema.get("type") == "array":
        return f"list of {_kind(root, schema['items'], depth + 1)}" if depth < 2 and schema.get("items") else "list"
    kind = str(schema.get("type", "anything"))
    return f"{kind} ({schema['format']})" if "format" in schema and kind != "null" else kind


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
