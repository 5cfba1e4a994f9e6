"""A server's Tools as it lists them, read one by one so that a bad one costs only itself."""

import json
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from duale_tui.harness.limits import clipped
from duale_tui.text.cleaning import one_line
from duale_tui.text.schemas import MAX_NESTING, Schema, UnusableSchemaError, nests_too_deeply, required_of
from duale_tui.validation import check_schema

MAX_TOOLS = 500
MAX_SCHEMA_CHARACTERS = 100_000
MAX_DESCRIPTION = 10_000
_TYPES = ("string", "number", "integer", "boolean", "array", "object")


@dataclass(frozen=True, slots=True)
class ServerTool:
    name: str
    """The server's own."""
    description: str
    parameters: Schema
    read_only: bool
    open_world: bool
    """Whether it may reach beyond the server's own data, as a Web search does. The protocol assumes so."""
    remark: str = ""


@dataclass(slots=True)
class ServerTools:
    tools: list[ServerTool] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why, for each name."""

    def add(self, entries: list[Any]) -> list[ServerTool]:
        """Read one page, and return the Tools that it added. Checking a schema blocks, so use a thread."""
        known, before = {tool.name for tool in self.tools}, len(self.tools)
        for entry in entries:
            name = entry.get("name") if isinstance(entry, dict) else None
            if not (isinstance(name, str) and name):
                self.left_out["unnamed"] = "it has no name"
            elif name not in known:
                known.add(name)
                try:
                    self.tools.append(_read_tool(name, entry))
                except UnusableSchemaError as error:
                    self.left_out[one_line(name, 64)] = str(error)
            if len(self.tools) + len(self.left_out) > MAX_TOOLS:
                raise ValueError(f"it offers more than the limit of {MAX_TOOLS} Tools")
        return self.tools[before:]


def _read_tool(name: str, entry: dict[str, Any]) -> ServerTool:
    schema, remark = _object_schema(entry.get("inputSchema")), ""
    as_json = json.dumps(schema)
    if len(as_json) > MAX_SCHEMA_CHARACTERS:
        raise UnusableSchemaError(f"its schema has more than {MAX_SCHEMA_CHARACTERS:,} characters")
    fault = _fault_of(as_json)
    if fault:
        # A provider would refuse the schema, and with it every request. The server still checks the arguments.
        schema, remark = _outline(schema), f"Only its arguments' names and types are used, since {fault}."
    description, hints = entry.get("description"), entry.get("annotations")
    hints = hints if isinstance(hints, dict) else {}
    return ServerTool(
        name,
        clipped(description, MAX_DESCRIPTION) if isinstance(description, str) and description.strip() else name,
        schema,
        read_only=hints.get("readOnlyHint") is True and hints.get("destructiveHint") is not True,
        open_world=hints.get("openWorldHint") is not False,
        remark=remark,
    )


def _object_schema(written: object) -> Schema:
    """Fill in what a Tool with no arguments often leaves out, or writes as null or as an empty list."""
    schema = written if written and written is not True else {}
    if not isinstance(schema, dict) or schema.get("type") not in (None, "object", ["object"], ["object", "null"]):
        raise UnusableSchemaError("its schema does not describe an object")
    if nests_too_deeply(schema):
        raise UnusableSchemaError(f"its schema nests more than {MAX_NESTING} levels deep")
    properties = schema.get("properties") or {}
    if not isinstance(properties, dict):
        raise UnusableSchemaError("its schema's properties are not an object")
    properties = {name: {} if each is True else each for name, each in properties.items() if each is not False}
    return {key: value for key, value in schema.items() if value is not None} | {
        "type": "object",
        "properties": properties,
    }


@lru_cache(maxsize=4 * MAX_TOOLS)  # every Task lists the Tools again
def _fault_of(schema_json: str) -> str | None:
    try:
        check_schema(json.loads(schema_json))
    except UnusableSchemaError as error:
        return f"its schema cannot be used ({error})"
    return None


def _outline(schema: Schema) -> Schema:
    def outline(member: object) -> Schema:
        written = member if isinstance(member, dict) else {"type": member}
        kept = {"type": written["type"]} if written.get("type") in _TYPES else {}
        if isinstance(written.get("description"), str):
            kept["description"] = written["description"]
        return kept

    properties = schema["properties"]
    return {
        "type": "object",
        "properties": {name: outline(member) for name, member in properties.items()},
        "required": [name for name in properties if name in required_of(schema)],
    }
