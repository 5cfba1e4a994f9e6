"""A Tool's JSON Schema in the form that providers accept. One that they refuse would fail every Task.

Only the model's copy is simplified. Arguments are still checked against the Tool's own schema.
"""

from collections.abc import Collection
from functools import partial
from typing import Any, TypeAlias

from duale_tui.text.schemas import COMBINATIONS, Schema, alternatives, properties_of, required_of, rewritten

Json: TypeAlias = dict[str, Any]

_DROPPED = ("$schema", "$id", "$comment", "propertyNames")
_DROPPED_AT_THE_TOP = (*COMBINATIONS, "$ref", "enum", "not", "const", "required")


def portable_schema(schema: Schema, refused: Collection[str] = ()) -> Schema:
    """`refused` are further keywords, which this server has objected to."""
    portable: Schema = rewritten(_one_object(schema), partial(_simplified, refused=refused))
    return portable


def _one_object(schema: Schema) -> Schema:
    """Merge a choice or combination of objects into one, since no provider takes those at the top."""
    choices = alternatives(schema, schema) or [schema]
    variants: dict[str, list[object]] = {}
    for choice in choices:
        for name, member in properties_of(choice).items():
            if member not in variants.setdefault(name, []):
                variants[name].append(member)
    merged = {keyword: value for keyword, value in schema.items() if keyword not in _DROPPED_AT_THE_TOP}
    merged["type"] = "object"
    merged["properties"] = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in variants.items()}
    required = [name for name in required_of(choices[0]) if all(name in required_of(each) for each in choices)]
    return merged | {"required": required} if required else merged


def _simplified(schema: Schema, refused: Collection[str]) -> Schema:
    kept = {keyword: value for keyword, value in schema.items() if keyword not in (*_DROPPED, *refused)}
    if "const" in kept:
        kept["enum"] = [kept.pop("const")]
    if kept.get("additionalProperties") is False:
        del kept["additionalProperties"]
    if isinstance(kept.get("items"), list):
        kept["items"] = {"anyOf": kept["items"]}
    # Providers do not take true or false for a schema.
    for keyword in ("items", "additionalProperties"):
        if isinstance(kept.get(keyword), bool):
            kept[keyword] = {}
    kinds = kept["type"] if isinstance(kept.get("type"), list) else [kept.get("type")]
    if "object" in kinds or "properties" in kept:
        members = properties_of(kept).items()
        kept["properties"] = {name: each if isinstance(each, dict) else {} for name, each in members}
    if "array" in kinds:
        kept.setdefault("items", {})
    return kept
