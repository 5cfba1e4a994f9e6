"""Validators for a JSON Schema, which fetch nothing. Use them through `validation.py`, which bounds their time."""

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from duale_tui.text.patterns import strict_pattern
from duale_tui.text.schemas import Schema, UnusableSchemaError, referent, rewritten

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_MAX_PARTS = 5_000
_COSTLY_KEYWORDS = ("$dynamicRef", "$recursiveRef", "unevaluatedProperties", "unevaluatedItems")
_DRAFTS = ("draft-04", "draft-06", "draft-07", "2019-09", "2020-12")
_MAX_MESSAGE = 300


def _with_strict_patterns(schema: Schema) -> Schema:
    if isinstance(schema.get("pattern"), str):
        schema["pattern"] = strict_pattern(schema["pattern"])
    if isinstance(schema.get("patternProperties"), dict):
        schema["patternProperties"] = {strict_pattern(key): each for key, each in schema["patternProperties"].items()}
    return schema


@lru_cache(maxsize=256)
def quick_validator(schema_json: str) -> tuple["Validator | None", int]:
    """Return a validator that takes linear time, if the schema allows one, and how many parts it applies."""
    schema = json.loads(schema_json)
    _refuse_endless_reference(schema)
    parts = _count_parts(schema)
    if parts is None:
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
                target = referent(schema, part["$ref"])
                if target is None:
                    return None
                pending.append(target)
        if isinstance(part, dict | list):
            members = part.values() if isinstance(part, dict) else part
            pending += [member for member in members if isinstance(member, dict | list)]
    return None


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


def first_mismatch(validator: "Validator", value: object) -> str | None:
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


def slow_verdict(schema: Schema, value: object) -> dict[str, str | None]:
    """Check a value, however long that takes. This is what a child process runs."""
    try:
        return {"mismatch": first_mismatch(_compile(schema, linear_patterns=False), value)}
    except UnusableSchemaError as error:
        return {"unusable": str(error)}
