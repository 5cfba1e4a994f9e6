"""JSON Schema checks that fetch nothing and cannot hold the process. They block, so call them off the event loop.

The validator keeps the interpreter's lock while it runs, and a few features of JSON Schema can take exponential time.
So a check whose cost is not known to be small runs this file in a process of its own, which has a time limit.
"""

import json
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import unquote

from duale_tui.text.patterns import strict_pattern

if TYPE_CHECKING:
    from jsonschema_rs import Validator

Schema: TypeAlias = dict[str, Any]

MAX_NESTING = 64
CHECK_SECONDS = 5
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

_MAX_PARTS = 5_000
_MAX_STEPS = 100_000_000
"""The parts of a schema times the characters of a value."""
_COSTLY_KEYWORDS = ("$dynamicRef", "$recursiveRef", "unevaluatedProperties", "unevaluatedItems")
_DRAFTS = ("draft-04", "draft-06", "draft-07", "2019-09", "2020-12")
_MAX_MESSAGE = 300


class UnusableSchemaError(Exception):
    """Says what is wrong with the schema itself, as a clause with no full stop."""


def check_schema(schema: Schema) -> None:
    """Raise `UnusableSchemaError` unless values can be checked against `schema`."""
    mismatch(schema, {})


def mismatch(schema: Schema, value: object) -> str | None:
    """Return how `value` breaks `schema`, if it does. Raise `UnusableSchemaError` if that cannot be told."""
    if nests_too_deeply(schema):
        raise UnusableSchemaError(f"it nests more than {MAX_NESTING} levels deep")
    if nests_too_deeply(value):
        return f"it nests more than {MAX_NESTING} levels deep"
    try:
        value_json = json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        return "it holds half of a surrogate pair, which is not text"
    except ValueError:
        return "it holds a number that is too large, or is not a number"
    schema_json = json.dumps(schema)
    validator, parts = _quick_validator(schema_json)
    if validator and parts * len(value_json) <= _MAX_STEPS:
        return _first_fault(validator, value)
    return _check_in_subprocess(schema_json.encode() + b"\n" + value_json)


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


def _with_strict_patterns(schema: Schema) -> Schema:
    if isinstance(schema.get("pattern"), str):
        schema["pattern"] = strict_pattern(schema["pattern"])
    if isinstance(schema.get("patternProperties"), dict):
        schema["patternProperties"] = {strict_pattern(key): each for key, each in schema["patternProperties"].items()}
    return schema


@lru_cache(maxsize=256)
def _quick_validator(schema_json: str) -> tuple["Validator | None", int]:
    """Return a validator that takes linear time, if the schema allows one, and how many parts it applies."""
    schema = json.loads(schema_json)
    _refuse_endless_reference(schema)
    if (parts := _count_parts(schema)) is None:
        return None, 0
    try:
        return _compile(schema, linear_patterns=True), parts
    except UnusableSchemaError:
        _compile(schema, linear_patterns=False)  # raises again, unless a pattern only needed backtracking
        return None, 0


def _refuse_endless_reference(schema: Schema) -> None:
    seen, part = set(), schema
    while isinstance(part, dict):
        if id(part) in seen:
            raise UnusableSchemaError("a $ref leads back to itself without end")
        seen.add(id(part))
        part = referent(schema, part.get("$ref"))


def _count_parts(schema: Schema) -> int | None:
    """Count a schema's parts with each `$ref` written out. Return None if there are too many, or it cannot be told."""
    pending: list[Any] = [schema]
    for count in range(_MAX_PARTS):
        if not pending:
            return count
        part = pending.pop()
        if isinstance(part, dict):
            if any(keyword in part for keyword in _COSTLY_KEYWORDS):
                return None
            # An inner identifier changes what the references under it point to.
            if part is not schema and any(isinstance(part.get(keyword), str) for keyword in ("$id", "id")):
                return None
            if isinstance(part.get("$ref"), str):
                if (target := referent(schema, part["$ref"])) is None:
                    return None
                pending.append(target)
        pending += _containers(part.values() if isinstance(part, dict) else part if isinstance(part, list) else ())
    return None


def _containers(values: Iterable[object]) -> Iterator[object]:
    return (value for value in values if isinstance(value, dict | list))


def _compile(schema: Schema, *, linear_patterns: bool) -> "Validator":
    import jsonschema_rs

    dialect = schema.get("$schema", "")
    if not isinstance(dialect, str):
        raise UnusableSchemaError("$schema is not a string")
    if not any(f"/{draft}/schema" in dialect for draft in _DRAFTS):
        schema = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}  # read as 2020-12
    schema = rewritten(schema, _with_strict_patterns)
    patterns = jsonschema_rs.RegexOptions() if linear_patterns else jsonschema_rs.FancyRegexOptions()
    try:
        return jsonschema_rs.validator_for(schema, offline=True, validate_formats=False, pattern_options=patterns)
    except jsonschema_rs.ValidationError as error:
        if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Referencing):
            fault = _located((), error.message)
            raise UnusableSchemaError(f"a $ref is not inside it, and nothing is fetched ({fault})") from error
        raise UnusableSchemaError(_located(error.instance_path, error.message)) from error
    except ValueError as error:
        raise UnusableSchemaError(_located((), str(error))) from error


def _first_fault(validator: "Validator", value: object) -> str | None:
    import jsonschema_rs

    try:
        validator.validate(value)
    except jsonschema_rs.ValidationError as error:
        return _located(error.instance_path, error.message)
    return None


def _located(steps: Iterable[str | int], message: str) -> str:
    # A message quotes the value first and says what is wrong last, so a long one loses its middle.
    half = _MAX_MESSAGE // 2
    message = message if len(message) <= _MAX_MESSAGE else f"{message[:half]}…{message[-half:]}"
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return f"at ${path[:_MAX_MESSAGE]}, {message}" if path else message


def _check_in_subprocess(schema_and_value: bytes) -> str | None:
    command = [sys.executable, "-P", __file__, str(CHECK_SECONDS)]
    try:
        ended = subprocess.run(
            command, input=schema_and_value, capture_output=True, start_new_session=True, check=False
        )
    except OSError as error:
        raise UnusableSchemaError(f"no process could be started to check it ({error.strerror})") from error
    if ended.returncode == -signal.SIGALRM:
        raise UnusableSchemaError(f"checking it takes more than {CHECK_SECONDS} seconds")
    if ended.returncode:
        raise UnusableSchemaError(f"the process that checks it ended with status {ended.returncode}")
    verdict: dict[str, str | None] = json.loads(ended.stdout)
    if unusable := verdict.get("unusable"):
        raise UnusableSchemaError(unusable)
    return verdict["mismatch"]


def _check_standard_input() -> None:
    # The process times itself, so that it ends even if its parent was killed.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(int(sys.argv[1]))
    schema, value = map(json.loads, sys.stdin.buffer)
    try:
        verdict = {"mismatch": _first_fault(_compile(schema, linear_patterns=False), value)}
    except UnusableSchemaError as error:
        verdict = {"unusable": str(error)}
    json.dump(verdict, sys.stdout)


if __name__ == "__main__":
    _check_standard_input()
