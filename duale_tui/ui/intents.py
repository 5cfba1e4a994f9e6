"""What a user wants done with a Task. Widgets post these; `TaskActions` and `Drafting` carry them out."""

from dataclasses import dataclass
from enum import StrEnum, auto

from textual.message import Message

from duale_tui.sdk.state import TaskState


class Intent(StrEnum):
    REPLY = auto()
    BRANCH = auto()
    QUOTE = auto()
    RESTORE = auto()
    STOP = auto()
    AGAIN = auto()
    AGAIN_ELSEWHERE = auto()
    CONTINUE_ELSEWHERE = auto()
    RESUME = auto()
    SOURCES = auto()
    FIRST_SOURCE = auto()
    RENAME = auto()
    STAR = auto()
    APPROVE = auto()
    COPY_ANSWER = auto()
    COPY_ID = auto()
    EXPORT = auto()
    FORGET = auto()


@dataclass
class Wanted(Message):
    intent: Intent
    state: TaskState
