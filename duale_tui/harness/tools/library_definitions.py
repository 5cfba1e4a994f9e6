"""The Library Tools as a model is told of them."""

from typing import Any

from duale_tui.sdk.tools import ToolDefinition

LIST_PAGE = 100
MATCHES = 8
MOST_MATCHES = 50
READ_LENGTH = 12_000
LONGEST_READ = 200_000


def _definition(name: str, description: str, required: list[str], **properties: dict[str, Any]) -> ToolDefinition:
    parameters = {"type": "object", "properties": properties, "required": required}
    return ToolDefinition(name=name, description=description, parameters=parameters, timeout_seconds=180)


def _text(description: str) -> dict[str, Any]:
    return {"type": "string", "description": description}


def _count(description: str) -> dict[str, Any]:
    return {"type": "integer", "minimum": 0, "description": description}


LIST = _definition(
    "library_list",
    "List the documents in the Library, attached files first.",
    [],
    about=_text("Optional. Documents with these words in their name or title come first."),
    offset=_count("Optional. How many documents to pass over."),
)
SEARCH = _definition(
    "library_search",
    "Search the Library by keywords. Returns the best passages, each with its document and heading.",
    ["query"],
    query=_text("A few keywords."),
    document=_text("Optional. Search only this document."),
    limit=_count(f"Optional. How many passages to return: {MATCHES} by default, at most {MOST_MATCHES}."),
)
READ = _definition(
    "library_read",
    "Read a Library document, or one section of it. A long one comes in parts.",
    ["document"],
    document=_text("Its name, as library_list or library_search gave it."),
    heading=_text("Optional. Read only the sections whose heading contains this."),
    offset=_count("Optional. The character to start at."),
    length=_count(f"Optional. How many characters: {READ_LENGTH} by default, at most {LONGEST_READ}."),
)
