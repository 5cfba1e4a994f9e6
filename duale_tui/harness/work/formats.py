"""Holding a final answer to the format that its request named.

Models often wrap a formatted answer in talk: "Here it is:", a code fence, an offer of more help. The answer is taken
out of that. When a reply holds two different answers, neither is chosen, and it goes back for repair.
"""

import csv
import io
import itertools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NoReturn
from xml.parsers import expat

from duale_tui.documents.fences import fences_in
from duale_tui.harness import problems
from duale_tui.sdk.errors import DualeError, RefusedError
from duale_tui.sdk.events import Answer
from duale_tui.sdk.requests import ResponseFormat, SchemaFormat, is_prose
from duale_tui.text.cleaning import well_formed
from duale_tui.text.schemas import MAX_NESTING, UnusableSchemaError, nests_too_deeply
from duale_tui.validation import check_schema, mismatch

_MAX_CANDIDATES = 8
_FENCE_AFTER_COLON = re.compile(r": ?(?=(?:```|~~~)[\w`~+-]*+[ \t\r]*+$)", re.MULTILINE)
_LABELS = {"jsonc": "json", "json5": "json", "yml": "yaml", "svg": "xml", "text": "", "txt": "", "plaintext": ""}


class FormatError(DualeError):
    """Says, in words for the model, how an answer breaks its format."""


def check_answer_schema(wanted: SchemaFormat) -> None:
    """Refuse a schema that no answer could be held to."""
    try:
        check_schema(wanted.json_schema)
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
    answers: list[Answer] = []
    faults: list[FormatError] = []
    try:
        candidates = _candidates(text.removeprefix("\ufeff"), "json" if isinstance(wanted, SchemaFormat) else wanted)
        for candidate in candidates if len(candidates) <= _MAX_CANDIDATES else [text]:
            try:
                answers.append(_checked(candidate, wanted))
            except FormatError as fault:
                faults.append(fault)
    except RecursionError as error:
        raise FormatError("It nests too deeply to be read.") from error
    # Beside a broken candidate, a sound one may be only an example or a first part.
    if faults:
        raise faults[-1]
    if any(answer != answers[0] for answer in answers):
        raise FormatError("It holds more than one answer.")
    return answers[0]


def _candidates(text: str, kind: str) -> list[str]:
    """Return each part of a reply that is meant as the answer. There is at least one."""
    whole = _trimmed(text)
    if _is_bare(whole, kind):
        return [whole]
    blocks = list(_fenced_blocks(text))
    labelled = [code for language, code in blocks if language == kind]
    unlabelled = [code for language, code in blocks if not language]
    if labelled or unlabelled:
        return labelled or unlabelled
    if kind == "json":
        return _json_values(whole) or [whole]
    return [_markup(whole, kind) if kind in ("xml", "html") else _without_talk(whole, kind)]


def _is_bare(text: str, kind: str) -> bool:
    """Whether the reply is the answer alone, so that any fence or bracket in it is its own data."""
    if kind in ("xml", "html"):
        return text.lstrip().startswith("<") and text.endswith(">")
    if kind == "yaml" or text.lstrip().startswith(("```", "~~~")):
        return False
    try:
        _CHECKS[kind](text)
    except FormatError:
        return False
    return kind == "json" or ("," in text.partition("\n")[0] and _without_talk(text, kind) == text)


def _trimmed(text: str) -> str:
    # Only blank lines go from the start, since indentation has meaning in YAML and a leading space is data in CSV.
    return text.lstrip("\r\n").rstrip()


def _fenced_blocks(text: str) -> Iterator[tuple[str, str]]:
    """Yield the language and the code of each. A block that is all of the reply counts whatever its label says."""
    # Models open a fence at the end of the sentence that announces it, which Markdown does not allow.
    text = _FENCE_AFTER_COLON.sub(":\n", text.strip())
    for fence in fences_in(text):
        # An indented fence may be a YAML string's own, and one that is not closed may have been cut off.
        if fence.code_end < fence.end and not text.startswith("  ", fence.start):
            label = "" if (fence.start, fence.end) == (0, len(text)) else fence.language.lower()
            yield _LABELS.get(label, label), _trimmed(text[fence.code_start : fence.code_end])


def _json_values(text: str) -> list[str]:
    """Return the outermost bracketed parts that look like JSON, well-formed or not. `[1]` and `{name}` are talk."""
    found, start, depth = [], 0, 0
    tokens, position = re.compile(r'[{}\[\]]|"(?:[^"\\\n]|\\.)*+"?'), 0
    openers = re.compile(r"[{\[]")
    while token := (tokens if depth else openers).search(text, position):
        position = token.end()
        if token[0] in "{[":
            start, depth = start if depth else token.start(), depth + 1
        elif token[0] in "}]" and depth > 1:
            depth -= 1
        elif token[0] in "}]":
            depth = 0
            part = text[start:position]
            ends_line = text[position : position + 1] in ("", "\r", "\n")
            stands_alone = ends_line and (not start or text[max(start - 2, 0) : start].endswith(("\n", ": ")))
            if stands_alone or re.search(r'"\s*+:|^\[\s*+["{\[]', part):
                found.append(part)
    return [*found, text[start:]] if depth else found


def _markup(text: str, kind: str) -> str:
    start = re.search(r"(?:^|[:!.])[ \t]*+(?=<[\w?!])", text, re.MULTILINE)
    if start is None:
        return text
    before, markup = text[: start.end()], text[start.end() : text.rfind(">") + 1]
    if "<" in before or not markup:
        return text
    # Text outside tags is content in a fragment of HTML, so there it goes only if it plainly introduces the rest.
    if kind == "html" and not (markup.lower().endswith("</html>") or before.rstrip().endswith(":")):
        return text
    return markup


def _without_talk(text: str, kind: str) -> str:
    """Drop the sentences before and after YAML or CSV, in which a sentence can pass for a key or a row."""
    lines = text.splitlines(keepends=True)
    filled = [place for place, line in enumerate(lines) if line.strip()]
    start, end = 0, len(lines)
    for place, following in itertools.pairwise(filled):
        if not _introduces(lines[place].rstrip(), lines[following], kind, set_apart=following > place + 1):
            break
        start = following
    for before, place in reversed(list(itertools.pairwise(filled))):
        if place <= start or not _is_sentence(lines[place], kind):
            break
        is_set_apart = place > before + 1 and before > start
        if kind == "yaml" or is_set_apart or ("," in lines[start] and "," not in lines[place]):
            end = place
    return _trimmed("".join(lines[start:end]))


def _introduces(line: str, following: str, kind: str, *, set_apart: bool) -> bool:
    if not line.rstrip("*").endswith((":", "：")):
        return _is_sentence(line, kind) and (kind == "yaml" or set_apart or ("," in following and "," not in line))
    if kind == "csv":
        return set_apart or " " in line
    # In YAML such a line is also a key, whose value is under it or is null.
    if len(line.split()) < 3 or not line.lstrip("*")[:1].isupper() or ": " in line:
        return False
    return "yaml" in line.lower() or (set_apart and not following.startswith((" ", "\t", "- ")))


def _is_sentence(line: str, kind: str) -> bool:
    line = line.rstrip()
    is_data = ": " in line if kind == "yaml" else '"' in line or re.search(r",\S", line) is not None
    return line[:1].isalpha() and line.endswith((".", "!", "?", "。", "！", "？")) and not is_data


def _checked(text: str, wanted: ResponseFormat) -> Answer:
    if not text:
        raise FormatError("The code fence is empty.")
    if isinstance(wanted, SchemaFormat):
        return Answer(validated_data=_validated(_json(text), wanted))
    if wanted in _CHECKS:
        _CHECKS[wanted](text)
    return Answer(completion=text)


def _validated(data: object, wanted: SchemaFormat) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise FormatError("It is not a JSON object.")
    if nests_too_deeply(data):
        raise FormatError(f"It nests more than {MAX_NESTING} levels deep.")
    validated = well_formed(data)
    try:
        fault = mismatch(wanted.json_schema, validated)
    except UnusableSchemaError as error:
        raise FormatError(f"The JSON Schema cannot be applied to it: {error}.") from error
    if fault:
        raise FormatError(f"It breaks the JSON Schema: {fault}.")
    return validated


def _json(text: str) -> object:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not a JSON value")

    try:
        return json.loads(text, parse_constant=refuse)
    except ValueError as error:
        raise FormatError(f"It is not valid JSON: {error}.") from error


def _yaml(text: str) -> None:
    import yaml  # late, since few Tasks ask for it and it is slow to import

    try:
        document = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise FormatError(f"It is not valid YAML: {' '.join(str(error).split())}.") from error
    if not isinstance(document, yaml.CollectionNode):  # any sentence would pass as a scalar
        raise FormatError("It is not a YAML mapping or list.")


def _xml(text: str) -> None:
    try:
        expat.ParserCreate().Parse(text, True)
    except expat.ExpatError as error:
        raise FormatError(f"It is not well-formed XML: {error}.") from error


def _csv(text: str) -> None:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # the module has one limit, for the whole process
    try:
        widths = [len(row) for row in csv.reader(io.StringIO(text, newline=""), strict=True) if row]
    except csv.Error as error:
        raise FormatError(f"It is not valid CSV: {error}.") from error
    for number, width in enumerate(widths, 1):
        if width != widths[0]:
            raise FormatError(f"It is not valid CSV: row {number} has {width} fields, and the first has {widths[0]}.")


# Any text is HTML to a browser, so there is nothing to check it against.
_CHECKS: dict[str, Callable[[str], object]] = {"json": _json, "yaml": _yaml, "xml": _xml, "csv": _csv}
