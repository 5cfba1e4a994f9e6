"""JSON Schema checks that never fetch anything. The library is slow to import, so call these off the event loop."""

import json
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from duale_tui.harness.limits import MAX_NESTING
from duale_tui.harness.storable import nests_too_deeply

if TYPE_CHECKING:
    from jsonschema.protocols import Validator
    from referencing import Resource
    from referencing._core import Resolver

_LONGEST_MESSAGE = 300
_ENDLESS = "a $ref leads back to itself without end"


class UnusableSchemaError(Exception):
    """Says what is wrong with the schema itself."""


def mismatch(schema: dict[str, Any], value: Any) -> str | None:
    """Return how `value` breaks `schema`, if it does. Raise `UnusableSchemaError` if that cannot be told."""
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    if nests_too_deeply(schema):
        raise UnusableSchemaError(f"it nests more than {MAX_NESTING} levels deep")
    try:
        error = best_match(_validator(json.dumps(schema)).iter_errors(value))
    except Unresolvable as error:
        raise UnusableSchemaError(f"the $ref {error.ref!r} is not inside it, and nothing is fetched") from error
    except RecursionError as error:
        raise UnusableSchemaError(_ENDLESS) from error
    return None if error is None else _located(error.json_path, error.message)


@lru_cache(maxsize=256)
def _validator(schema_json: str) -> "Validator":
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT202012

    schema = json.loads(schema_json)
    if not isinstance(schema.get("$schema", ""), str):
        raise UnusableSchemaError("$schema is not a string")
    dialect = validator_for(schema, default=Draft202012Validator)
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        raise UnusableSchemaError(_located(error.json_path, error.message)) from error
    # Without a registry of its own, a validator fetches remote references.
    registry: Registry[Any] = Registry()
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    _resolve_references(root, registry.resolver_with_root(root))
    return dialect(schema, registry=registry)


def _resolve_references(resource: "Resource[Any]", resolver: "Resolver[Any]") -> None:
    if isinstance(resource.contents, dict) and isinstance(reference := resource.contents.get("$ref"), str):
        resolver.lookup(reference)
    for part in resource.subresources():
        _resolve_references(part, resolver.in_subresource(part))


def _located(path: str, message: str) -> str:
    # A message quotes the value first and says what is wrong last, so a long one loses its middle.
    half = _LONGEST_MESSAGE // 2
    message = message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]}…{message[-half:]}"
    return message if path == "$" else f"at {path}, {message}"
