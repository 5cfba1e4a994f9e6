"""Reading a Tool Call's arguments as the model plainly meant them, when they break the Tool's schema as written.

Nothing is guessed and nothing is lost: `"5"` is 5, but `"1,000"`, `"five"` and 5.5 for an integer stay as they are, and
the call goes back to the model. The caller checks the result against the schema again.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from duale_tui.text.schemas import Schema, alternatives, nests_too_deeply, properties_of, required_of

_WRAPPERS = ("arguments", "args", "parameters", "params", "properties", "input")
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "null": None, "none": None}
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}
_MAX_STEPS = 20_000


def as_meant(schema: Schema, arguments: dict[str, Any]) -> dict[str, Any]:
    key = next(iter(arguments), None)
    if len(arguments) == 1 and key in _WRAPPERS and key not in properties_of(schema):
        inner = _parsed(arguments[key])
        arguments = inner if isinstance(inner, dict) else arguments
    meant = _Interpreter(schema).read(schema, arguments)
    return meant if isinstance(meant, dict) and not nests_too_deeply(meant) else arguments


@dataclass(slots=True)
class _Interpreter:
    root: Schema
    steps: int = 0

    def read(self, schema: object, value: Any) -> Any:
        choices = self._choices(schema)
        exact = [choice for choice in choices if _has_type(choice, value)]
        if exact:
            readings = [self._read_members(choice, value) for choice in exact]
        else:
            readings = [reading for choice in choices for reading in self._converted(choice, value)]
            # Where a value may be a number or a list of numbers, "5" is the number.
            readings = [each for each in readings if isinstance(each, list) == isinstance(value, list)] or readings
        if value in readings and exact:
            return readings[readings.index(value)]
        return readings[0] if readings and all(reading == readings[0] for reading in readings) else value

    def _choices(self, schema: object) -> list[Schema]:
        """There are none once the reading has been too much work, which leaves the rest of the value as it is."""
        choices = alternatives(self.root, schema) if self.steps < _MAX_STEPS else []
        # A schema with no alternatives is likely one that took too long to expand.
        self.steps += len(choices) if choices or not isinstance(schema, dict) else _MAX_STEPS // 100
        return choices

    def _converted(self, schema: Schema, value: Any) -> Iterator[Any]:
        """Yield the value in the schema's type, if it has one obvious form there."""
        wanted, parsed = schema["type"], _parsed(value)
        if _has_type(schema, parsed):
            yield self._read_members(schema, parsed)
        elif wanted == "string" and type(value) is int:  # not a fraction: clause 3.10 would become "3.1"
            yield str(value)
        elif wanted == "boolean" and parsed in (0, 1):
            yield bool(parsed)
        elif wanted == "array" and value not in (None, "") and not _may_be_several(value):
            item = schema.get("items", {})
            if _has_any_type(self._choices(item), parsed, value):
                yield [self.read(item, value)]
        elif isinstance(value, list) and len(value) == 1:
            yield from (item for item in [self.read(schema, value[0])] if _has_type(schema, item))

    def _read_members(self, schema: Schema, value: Any) -> Any:
        if isinstance(value, dict):
            return self._read_object(schema, value)
        if isinstance(value, list):
            leading = schema.get("prefixItems", [])
            return [
                self.read(leading[place] if place < len(leading) else schema.get("items"), item)
                for place, item in enumerate(value)
            ]
        if schema.get("type") == "integer":
            value = int(value)
        options = schema.get("enum", [value])
        if value not in options:
            alike = [option for option in options if str(option).casefold() == str(value).strip().casefold()]
            return alike[0] if len(alike) == 1 else value
        return value

    def _read_object(self, schema: Schema, members: dict[str, Any]) -> dict[str, Any]:
        properties, meant = properties_of(schema), {}
        for written, value in members.items():
            alike = [name for name in properties if _spelling(name) == _spelling(written) and name not in members]
            name = alike[0] if written not in properties and len(alike) == 1 and alike[0] not in meant else written
            wanted = properties.get(name, schema.get("additionalProperties"))
            choices = self._choices(wanted)
            is_blank = value == "" or _parsed(value) is None
            is_accepted = _accepts(choices, value) or _accepts(choices, _parsed(value))
            if is_blank and choices and not is_accepted and name not in required_of(schema):
                continue  # the model filled in an optional argument with nothing
            meant[name] = self.read(wanted, value)
        return meant


def _has_type(schema: Schema, value: object) -> bool:
    wanted, actual = schema.get("type"), _TYPES.get(type(value), "null")
    if wanted == "integer" and isinstance(value, float):
        return value.is_integer() and abs(value) < 2**53
    return wanted in (None, actual) or (wanted, actual) == ("number", "integer")


def _has_any_type(choices: list[Schema], *values: object) -> bool:
    return any(_has_type(choice, value) for choice in choices for value in values)


def _accepts(choices: list[Schema], value: object) -> bool:
    return any(_has_type(choice, value) and value in choice.get("enum", [value]) for choice in choices)


def _may_be_several(value: object) -> bool:
    return isinstance(value, str) and re.search(r"[,;\n]|^\s*+\[", value) is not None


def _parsed(value: Any) -> Any:
    """Return what a string spells as JSON, or as a word such as `True`. Anything else is returned as it is."""
    if not isinstance(value, str):
        return value
    word = value.strip().lower()
    if word in _WORDS:
        return _WORDS[word]
    try:
        parsed = json.loads(value)
    except (ValueError, RecursionError):
        return value
    return value if nests_too_deeply(parsed) else parsed


def _spelling(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()
