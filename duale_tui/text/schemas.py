"""Walking a JSON Schema: its references, its alternatives and its parts."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias
from urllib.parse import unquote

Schema: TypeAlias = dict[str, Any]

MAX_NESTING = 64
COMBINATIONS = ("allOf", "anyOf", "oneOf")

_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_INNER_SCHEMAS = (
    *COMBINATIONS,
    *("items", "prefixItems", "additionalItems", "contains", "unevaluatedItems"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties"),
    *("not", "if", "then", "else"),
)
"""Each holds a schema, or a list of them."""
_MAX_EXPANSIONS = 2_000
_MAX_INDIRECTION = 16


class UnusableSchemaError(Exception):
    """Says what is wrong with the schema itself, as a clause with no full stop."""


def nests_too_deeply(value: object, room: int = MAX_NESTING) -> bool:
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return room == 0 or any(nests_too_deeply(member, room - 1) for member in members)


def referent(root: Schema, reference: object) -> Any:
    """Return the part of `root` that a `$ref` such as `#/$defs/part` points to, or None for any other `$ref`."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    part: Any = root
    for step in unquote(reference).split("/")[1:]:
        members = {str(place): item for place, item in enumerate(part)} if isinstance(part, list) else part
        part = members.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(members, dict) else None
    return part


def properties_of(schema: Schema) -> dict[str, Any]:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def required_of(schema: Schema) -> list[str]:
    return [name for name in _listed(schema.get("required")) if isinstance(name, str)]


def alternatives(root: Schema, schema: object) -> list[Schema]:
    """Return the plain schemas of which a value must fit one: each has no `$ref` or combination, and one type at most.

    References can multiply a small schema without end, so there are none if it is too much work to tell.
    """
    steps = 0

    def expand(part: object, depth: int) -> list[Schema]:
        nonlocal steps
        steps += 1
        if steps > _MAX_EXPANSIONS or depth > _MAX_INDIRECTION:
            raise RecursionError
        if not isinstance(part, dict):
            return [{}] if part is True else []
        own = {keyword: value for keyword, value in part.items() if keyword not in ("$ref", *COMBINATIONS)}
        found = [own | {"type": kind} for kind in _listed(own.get("type"))] or [own]
        for options in _conditions(root, part):
            theirs = [each for option in options for each in expand(option, depth + 1)]
            steps += len(found) * len(theirs)
            if steps > _MAX_EXPANSIONS:
                raise RecursionError
            found = [_merged(ours, each) for ours in found for each in theirs if _types_agree(ours, each)]
        return found

    try:
        return expand(schema, 0)
    except RecursionError:
        return []


def _conditions(root: Schema, schema: Schema) -> Iterator[list[object]]:
    """Yield each list of schemas of which a value must fit one, besides fitting the schema's own keywords."""
    if "$ref" in schema:
        yield [referent(root, schema["$ref"])]
    yield from ([each] for each in _listed(schema.get("allOf")))
    yield from filter(None, (_listed(schema.get(keyword)) for keyword in ("anyOf", "oneOf")))


def _types_agree(first: Schema, second: Schema) -> bool:
    kinds = [each["type"] for each in (first, second) if "type" in each]
    return len(kinds) < 2 or kinds[0] == kinds[1] or all(kind in ("integer", "number") for kind in kinds)


def _merged(outer: Schema, inner: Schema) -> Schema:
    """Where both give a keyword the outer one stands, as a description beside a `$ref` should."""
    merged = inner | outer
    if "properties" in outer and "properties" in inner:
        merged["properties"] = properties_of(outer) | properties_of(inner) | properties_of(outer)
    if "required" in outer and "required" in inner:
        merged["required"] = [*dict.fromkeys(required_of(outer) + required_of(inner))]
    return merged


def rewritten(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """Return a copy in which `change` has been applied to each schema, innermost first. Data is left as it is."""
    if isinstance(schema, list):
        return [rewritten(each, change) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
            copy[keyword] = {name: rewritten(each, change) for name, each in value.items()}
        elif keyword in _INNER_SCHEMAS:
            copy[keyword] = rewritten(value, change)
    return change(copy)


def parts_of(schema: Schema) -> list[Schema]:
    """Return a schema and every schema written inside it, outermost first."""
    named = (schema.get(keyword) for keyword in _NAMED_SCHEMAS)
    inner = [each for group in named if isinstance(group, dict) for each in group.values()]
    inner += [each for keyword in _INNER_SCHEMAS for each in _listed(schema.get(keyword)) or [schema.get(keyword)]]
    return [schema, *(part for each in inner if isinstance(each, dict) for part in parts_of(each))]


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
