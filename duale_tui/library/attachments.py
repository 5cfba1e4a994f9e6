"""Attached files as documents. They are read from the store's copies, and never enter the folder's index."""

from dataclasses import dataclass
from pathlib import Path

PREFIX = "attachments/"


@dataclass(frozen=True, slots=True)
class AttachedFile:
    document: str
    """Its name in the Task's Library, such as `attachments/plan.pdf`."""
    path: Path
    """The store's copy, which keeps the file's suffix."""
