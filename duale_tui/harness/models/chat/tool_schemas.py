"""A Tool's JSON Schema in the form that providers accept. One that they refuse would fail every Task.

Only the model's copy is simplified. Arguments are still checked against the Tool's own schema.
"""

from collections.abc import Collection
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]

_MAX_DEPTH = 32
_COMBINATIONS = ("allOf", "anyOf", "oneOf")
_DROPPED = ("$schema", "$id", "$comment", "propertyNames")
_ONE_SCHEMA = ("items", "additionalProperties", "not", "contains", "if", "then", "else")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")


def portable_schema(schema: Json, refused: Collection[str] = ()) -> Json:
    """`refused` are further keywords, which this server has objected to."""
    top = _one_object(schema, schema, 0)
    return _simplified({key: value for key, value in top.items() if key not in ("enum", "not", "const")}, refused, 0)


def _one_object(schema: Json, root: Json, depth: int) -> Json:
    """Merge a choice or combination of objects into one, since no provider takes those at the top."""
    merged = {key: value for key, value in schema.items() if key not in (*_COMBINATIONS, "$ref")}
    properties, required = dict(_table(schema.get("properties"))), list(_list(schema.get("required")))
    groups = [(key, _list(schema.get(key))) for key in _COMBINATIONS] + [("allOf", [_referenced(schema, root)])]
    for keyword, members in groups if depth < 4 else ():
        parts = [_one_object(member, root, depth + 1) for member in members if isinstance(member, dict)]
        for part in parts:
            for name, each in part["properties"].items():
                known = properties.setdefault(name, each)
                if known != each and keyword != "allOf" and name not in _table(schema.get("properties")):
                    properties[name] = {"anyOf": [*_table(known).get("anyOf", [known]), each]}
        needs = [part.get("required", []) for part in parts]
        required += [name for need in needs for name in need if keyword == "allOf" or all(name in n for n in needs)]
    merged |= {"type": "object", "properties": properties}
    merged.pop("required", None)
    names = dict.fromkeys(name for name in required if isinstance(name, str))
    return merged | {"required": list(names)} if names else merged


def _referenced(schema: Json, root: Json) -> Json | None:
    if not isinstance(reference := schema.get("$ref"), str) or not reference.startswith("#/"):
        return None
    for step in reference.split("/")[1:]:
        root = _table(root.get(step))
    return root


def _simplified(schema: object, refused: Collection[str], depth: int) -> Json:
    if not isinstance(schema, dict) or depth > _MAX_DEPTH:
        return {}
    result: Json = {}
    for key, value in schema.items():
        if key in _DROPPED or key in refused or (key == "additionalProperties" and value is False):
            continue
        if key == "const":
            result["enum"] = [value]
        elif key in _NAMED_SCHEMAS:
            result[key] = {name: _simplified(each, refused, depth + 1) for name, each in _table(value).items()}
        elif key in (*_COMBINATIONS, "prefixItems"):
            result[key] = [_simplified(each, refused, depth + 1) for each in _list(value)]
        elif key in _ONE_SCHEMA:
            result[key] = _simplified({"anyOf": value} if isinstance(value, list) else value, refused, depth + 1)
        else:
            result[key] = value
    kinds = _list(result.get("type")) or [result.get("type")]
    if "object" in kinds:
        result.setdefault("properties", {})
    if "array" in kinds:
        result.setdefault("items", {})
    return result


def _table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
