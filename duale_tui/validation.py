"""JSON Schema checks that cannot hold the process. They block, so call them off the event loop.

A validator keeps the interpreter's lock while it runs, and a few features of JSON Schema can take exponential time. So
a check whose cost is not known to be small runs in a child process, which has a time limit.
"""

import json

from duale_tui.storage.children import ChildError, call_in_child
from duale_tui.text.schemas import MAX_NESTING, Schema, UnusableSchemaError, nests_too_deeply
from duale_tui.text.validators import first_mismatch, quick_validator, slow_verdict

CHECK_SECONDS = 5

_MAX_STEPS = 100_000_000
"""The parts of a schema times the characters of a value."""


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
        value_json = json.dumps(value, allow_nan=False, ensure_ascii=False)
    except ValueError:
        return "it holds a number that is too large, or is not a number"
    validator, parts = quick_validator(json.dumps(schema))
    if validator and parts * len(value_json) <= _MAX_STEPS:
        return first_mismatch(validator, value)
    try:
        verdict: dict[str, str | None] = call_in_child(slow_verdict, schema, value, seconds=CHECK_SECONDS)
    except ChildError as error:
        raise UnusableSchemaError(f"the process that checks it {error}") from error
    if "unusable" in verdict:
        raise UnusableSchemaError(verdict["unusable"])
    return verdict["mismatch"]
