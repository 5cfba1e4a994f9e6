"""A function's parameters as a JSON Schema, and a model's arguments as Python values."""

import inspect
import json
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

from pydantic import ConfigDict, Field, PydanticUserError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from duale_tui.sdk.errors import UsageError


class _Untitled(GenerateJsonSchema):
    """A generated title only repeats the name, and costs tokens on every model turn."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class Parameters:
    def __init__(self, function: Callable[..., object]) -> None:
        """Raise `UsageError` if the function cannot be called from JSON."""
        try:
            hints = get_type_hints(function, include_extras=True)
        except (NameError, AttributeError, SyntaxError, TypeError) as error:
            raise UsageError(f"its type annotations cannot be read: {error}.") from None
        parameters = inspect.signature(function).parameters
        # Numbered fields under aliases, since a pydantic model cannot have one named `json` or `_id`.
        self._names = {f"argument_{number}": name for number, name in enumerate(parameters)}
        fields: dict[str, Any] = {field: _field(parameters[name], hints) for field, name in self._names.items()}
        try:
            self._model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
            schema = self._model.model_json_schema(schema_generator=_Untitled)
        except PydanticUserError as error:
            cause = error.message.split(". ")[0]
            raise UsageError(f"a parameter has no JSON form ({cause}). Use plain types or pydantic models.") from None
        # Duale AI refuses a schema with any other member.
        self.schema: dict[str, Any] = {
            "type": "object",
            "properties": schema["properties"],
            "required": schema.get("required", []),
            "additionalProperties": False,
        } | ({"$defs": schema["$defs"]} if "$defs" in schema else {})

    def bind(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the keyword arguments for a call, or raise pydantic's `ValidationError`."""
        # As JSON, since a strict date or tuple accepts its JSON form only there.
        values = self._model.model_validate_json(json.dumps(arguments))
        return {name: getattr(values, field) for field, name in self._names.items()}

    def as_json(self, values: dict[str, Any]) -> dict[str, Any]:
        """Return what `bind` returned in a form that can be shown and stored."""
        shown: dict[str, Any] = to_jsonable_python(values, bytes_mode="utf8", inf_nan_mode="strings", fallback=repr)
        return shown


def _field(parameter: inspect.Parameter, hints: dict[str, Any]) -> tuple[object, object]:
    name = parameter.name
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise UsageError(f"the parameter {name} is {parameter.kind.description}. Give each argument its own keyword.")
    if name.startswith("__"):
        raise UsageError(f"the parameter {name} starts with two underscores, which is reserved. Rename it.")
    if name not in hints:
        raise UsageError(f"the parameter {name} has no type. Annotate it, as in `{name}: str`.")
    return Annotated[hints[name], Field(alias=name)], ... if parameter.default is parameter.empty else parameter.default
