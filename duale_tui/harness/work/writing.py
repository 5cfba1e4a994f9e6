"""Final-answer writing. It has no Tools, and is not traced, counted or inherited."""

from functools import partial

import anyio.lowlevel

from duale_tui.harness import problems
from duale_tui.harness.formats import FormatError, read_answer
from duale_tui.harness.history import MAIN_WORK
from duale_tui.harness.limits import MAX_REPAIRS
from duale_tui.harness.models.model import Message, Turn
from duale_tui.harness.storable import clipped, storable_text
from duale_tui.harness.work.assignment import Assignment
from duale_tui.harness.work.output import TurnReport
from duale_tui.sdk.errors import ProblemError
from duale_tui.sdk.events import Answer

_CUT_SHORT = Message(
    "note", "No more Tools can be used. Write the final answer now from what was collected, and say what is missing."
)
_EMPTY = Message("note", "Your reply held no answer. No more Tools can be used: write the final answer now.")


async def write_answer(work: Assignment, draft: str | None) -> Answer:
    """Return an answer that fits the format, or raise `ProblemError`. `draft` is None if the work was cut short."""
    if draft is None:
        draft = await _ask(work, [_CUT_SHORT])
    repairs = 0
    while True:
        if not draft.strip():
            problem, request = problems.no_progress("The model kept replying without an answer."), [_EMPTY]
        else:
            try:
                return await work.site.compute(partial(read_answer, draft, work.response_format))
            except FormatError as fault:
                problem = problems.answer_invalid(str(fault))
                request = [
                    Message("reply", clipped(draft, work.context.characters // 3)),
                    Message(
                        "note",
                        f"That answer cannot be used. {fault} Send all of it again, corrected, and nothing else.",
                    ),
                ]
        if repairs == MAX_REPAIRS:
            raise ProblemError(problem)
        repairs += 1
        draft = await _ask(work, request)


async def _ask(work: Assignment, request: list[Message]) -> str:
    turn = Turn(
        await work.context.messages(MAIN_WORK, request),
        (),
        0,
        work.response_format,
        work.log.answer_due,
        withheld_tools=work.definitions,
    )
    await anyio.lowlevel.checkpoint()
    report = TurnReport(work.log if work.streams else None)
    report.restart()
    reply = await work.model.reply(turn, report)
    return "" if reply.calls else storable_text(reply.text)
