"""What the application calls: which files are tables, what each is called, and the child that answers a statement."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from unicodedata import normalize

from duale_tui.documents.readers.formats import DELIMITED, SPREADSHEETS, suffix_of
from duale_tui.library.data.model import Conventions, QueryError
from duale_tui.storage.children import ChildError, open_child

MAX_STATEMENT_SECONDS = 10
MAX_SECONDS = 90
"""For loading the files too."""


def holds_tables(name: str) -> bool:
    return suffix_of(name) in (*DELIMITED, *SPREADSHEETS)


async def query(files: Mapping[str, Path], sql: str, conventions: Conventions) -> dict[str, Any]:
    """Return the columns and rows that `sql` selects from `files`, given by name. With no `sql`, list the tables."""
    paths = {name: str(path) for name, path in files.items()}
    try:
        async with open_child("duale_tui.library.data.database:serve") as child:
            request = paths, normalize("NFC", sql), conventions, MAX_STATEMENT_SECONDS
            reply: dict[str, Any] = await child.call(*request, seconds=MAX_SECONDS)
    except ChildError as error:
        raise QueryError(f"The query failed: it {error}. Select less, or use fewer or smaller tables.") from None
    if "error" in reply:
        raise QueryError(reply["error"])
    return reply


def table_names(documents: Iterable[str]) -> dict[str, str]:
    """Name each file's table after the file. Where two would be alike, each has its folder and suffix too."""
    stems = {document: identifier(PurePosixPath(document).stem) for document in sorted(documents)}
    uses = Counter(stems.values())
    names: dict[str, str] = {}
    for document, stem in stems.items():
        name = stem if uses[stem] == 1 else identifier(document)
        while name in names or (name != stem and name in uses):
            name += "_"
        names[name] = document
    return names


def identifier(text: str) -> str:
    name = re.sub(r"[\W_]+", "_", normalize("NFC", text).lower()).strip("_")
    return name if name[:1].isalpha() and not name.startswith("sqlite_") else f"t_{name}"
