"""Holding a final answer to the format that its request named."""

import csv
import io
import json
import re
from collections.abc import Callable
from typing import Any, NoReturn

from duale_tui.harness import problems
from duale_tui.harness.limits import MAX_NESTING
from duale_tui.harness.schemas import UnusableSchemaError, mismatch
from duale_tui.harness.storable import nests_too_deeply
from duale_tui.sdk.errors import RefusedError
from duale_tui.sdk.events import Answer
from duale_tui.sdk.requests import ResponseFormat, SchemaFormat, is_prose

_OPENING_FENCE = re.compile(r"(`{3,}|~{3,})[^\n`]*\n")


class FormatError(Exception):
    """Says, in words for the model, how an answer breaks its format."""


def check_schema(wanted: SchemaFormat) -> None:
    """Refuse a schema that no answer could be held to."""
    try:
        mismatch(wanted.json_schema, {})
    except UnusableSchemaError as error:
        detail = f"The JSON Schema cannot be used: {error}."
        raise RefusedError(problems.invalid_request(detail, "Correct the schema.")) from error
    types = wanted.json_schema.get("type", "object")
    if "object" not in ([types] if isinstance(types, str) else types):
        detail = "The JSON Schema does not describe an object, and validated data is always one."
        raise RefusedError(problems.invalid_request(detail, "Make it a property of an object."))


def read_answer(text: str, wanted: ResponseFormat | None) -> Answer:
    """Return `text` as an answer in the format, or raise `FormatError`."""
    if wanted is None or is_prose(wanted):
        return Answer(completion=text)
    if not (body := _unfenced(text)):
        raise FormatError("The code fence is empty.")
    try:
        if isinstance(wanted, SchemaFormat):
            return Answer(validated_data=_validated(_json(body), wanted))
        if check := _CHECKS.get(wanted):
            check(body)
    except RecursionError as error:
        raise FormatError("It nests too deeply to be read.") from error
    return Answer(completion=body)


def _unfenced(text: str) -> str:
    body = text.strip()
    if (opening := _OPENING_FENCE.match(body)) and body.endswith(opening[1]):
        text = body[opening.end() : -len(opening[1])]
    # Only blank lines go from the start, since indentation has meaning in YAML and a leading space is data in CSV.
    return text.lstrip("\r\n").rstrip()


def _validated(data: object, wanted: SchemaFormat) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise FormatError("It is not a JSON object.")
    if nests_too_deeply(data):
        raise FormatError(f"It nests more than {MAX_NESTING} levels deep.")
    try:
        fault = mismatch(wanted.json_schema, data)
    except UnusableSchemaError as error:
        raise FormatError(f"The JSON Schema cannot be applied to it: {error}.") from error
    if fault:
        raise FormatError(f"It breaks the JSON Schema: {fault}.")
    return data


def _json(text: str) -> object:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not a JSON value")

    try:
        return json.loads(text, parse_constant=refuse)
    except ValueError as error:
        raise FormatError(f"It is not valid JSON: {error}.") from error


def _yaml(text: str) -> None:
    import yaml

    try:
        document = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise FormatError(f"It is not valid YAML: {' '.join(str(error).split())}.") from error
    if not isinstance(document, yaml.CollectionNode):  # any sentence would pass as a scalar
        raise FormatError("It is not a YAML mapping or list.")


def _xml(text: str) -> None:
    from xml.parsers import expat

    try:
        expat.ParserCreate().Parse(text, True)
    except expat.ExpatError as error:
        raise FormatError(f"It is not well-formed XML: {error}.") from error


def _csv(text: str) -> None:
    try:
        widths = [len(row) for row in csv.reader(io.StringIO(text, newline=""), strict=True) if row]
    except csv.Error as error:
        raise FormatError(f"It is not valid CSV: {error}.") from error
    for number, width in enumerate(widths, 1):
        if width != widths[0]:
            raise FormatError(f"It is not valid CSV: row {number} has {width} fields, and the first has {widths[0]}.")


# Any text is HTML to a browser, so there is nothing to check it against.
_CHECKS: dict[str, Callable[[str], object]] = {"json": _json, "yaml": _yaml, "xml": _xml, "csv": _csv}
