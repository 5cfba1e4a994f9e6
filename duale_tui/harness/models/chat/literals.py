"""Values as models write them: JSON, with the slips of a Python programmer such as single quotes and `True`."""

import ast
import json
import re
from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

MAX_CHARACTERS = 100_000
_MAX_DEPTH = 50
_BRACKET_OR_STRING = re.compile(r"""[(){}\[\]]|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""", re.DOTALL)
_NOT_A_LITERAL = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)


def end_of_brackets(text: str, start: int) -> int | None:
    depth = 0
    for token in _BRACKET_OR_STRING.finditer(text, start, start + MAX_CHARACTERS):
        if token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
        if depth == 0:
            return token.end()
        if not 0 < depth < _MAX_DEPTH:
            return None
    return None


def value_at(text: str, start: int) -> tuple[object, int]:
    """Return the value that starts at a bracket, or None, and where to read on."""
    end = end_of_brackets(text, start)
    if end is None:
        return None, start + 1
    try:
        return _as_json(json.loads(text[start:end], strict=False)), end
    except ValueError:
        try:
            return _literal(ast.parse(text[start:end], mode="eval").body), end
        except _NOT_A_LITERAL:
            return None, end


def whole_object(text: str) -> dict[str, Any] | None:
    """Return the object that is all of the text, apart from any code fence."""
    text = text.strip().removeprefix("```json").strip("`").strip()
    value, end = value_at(text, 0)
    return value if isinstance(value, dict) and end == len(text) else None


def python_arguments(brackets: str, parameters: Sequence[str]) -> dict[str, Any] | None:
    """Read `("cap", limit=5)`, given the names of the parameters in order."""
    try:
        call = ast.parse("tool" + brackets, mode="eval").body
        if not isinstance(call, ast.Call) or len(call.args) > len(parameters):
            return None
        positional = dict(zip(parameters, map(_literal, call.args), strict=False))
        return positional | {str(keyword.arg): _literal(keyword.value) for keyword in call.keywords}
    except _NOT_A_LITERAL:
        return None


def _literal(node: ast.expr) -> object:
    if isinstance(node, ast.Name):  # true, false and null
        return from_json(node.id, allow_inf_nan=False)
    return _as_json(ast.literal_eval(node))


def _as_json(value: object) -> object:
    """Turn tuples into lists, and refuse what cannot be stored, such as NaN or half of a surrogate pair."""
    return from_json(json.dumps(value, allow_nan=False))
