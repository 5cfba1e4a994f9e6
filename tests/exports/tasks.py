"""Stored Tasks to export, made without a journal."""

from duale_tui.journal.entries import Entry
from duale_tui.journal.tasks import SendOptions, StoredTask
from duale_tui.sdk.events import Envelope, Source
from duale_tui.sdk.state import Status
from tests.clocks import START
from tests.journal.records import task

CLAUSE = Source(document="acme.docx", place="3.3", start=0, end=9, version="v1", file="/home/someone/acme.docx")


def stored(instruction, *events, **fields):
    state = task(instruction, **fields)
    for number, event in enumerate(events):
        state.apply(Envelope(state.task_id, str(number), START, event))
    entry = Entry(
        number=1,
        task_id=state.task_id,
        parent_task_id=state.request.parent_task_id,
        chain_id=state.request.parent_task_id or state.task_id,
        origin=state.origin,
        submitted_at=START,
        owner_id=None,
        answer_format=None,
        ending="completed" if state.answer is not None else None,
        unread=False,
        instruction=instruction,
        is_reply=state.request.replies_to is not None,
    )
    return StoredTask(
        entry, state.request, SendOptions(), [], state, state.status(START) if state.ended else Status.OUTCOME_NOT_SEEN
    )
