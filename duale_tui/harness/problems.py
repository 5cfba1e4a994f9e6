"""Why the harness fails a Task or refuses a request."""

from collections.abc import Iterator
from contextlib import contextmanager

from duale_tui.harness.limits import CHAIN_LIFETIME, MAX_REPAIRS
from duale_tui.sdk.errors import RefusedError, StorageError
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import TaskId
from duale_tui.storage.folder import RETENTION


def _problem(status: int, code: str, title: str, detail: str, advice: str | None = None) -> Problem:
    return Problem(title=title, status=status, detail=detail, error_code=code, advice=advice)


def deadline_exceeded() -> Problem:
    detail = "No answer was written by the end of the window that follows the deadline."
    return _problem(504, "TASK_DEADLINE_EXCEEDED", "Deadline exceeded", detail)


def parent_unavailable(parent: TaskId, *, known: bool) -> Problem:
    cause = "recorded no usable work in the time left to start" if known else "is not known to this Agent Identity"
    return _problem(409, "PARENT_TASK_UNAVAILABLE", "Parent unavailable", f"The parent Task {parent} {cause}.")


def parent_expired(parent: TaskId) -> Problem:
    detail = f"The parent Task {parent} was submitted more than {RETENTION.days} days ago."
    return _problem(404, "PARENT_TASK_NOT_FOUND", "Parent not found", detail)


def continuation_unavailable(*, spent: bool) -> Problem:
    cause = f"began more than {CHAIN_LIFETIME.days} days ago" if spent else "holds a Task that was erased"
    return _problem(410, "CONTINUATION_UNAVAILABLE", "Continuation unavailable", f"This chain of Tasks {cause}.")


def no_progress(detail: str) -> Problem:
    advice = "Reword the instruction, split it into smaller Tasks, or choose a more capable model."
    return _problem(422, "LLM_NO_PROGRESS", "No progress", detail, advice)


def answer_invalid(fault: str) -> Problem:
    detail = f"The answer did not fit its format, even after {MAX_REPAIRS} repairs. {fault}"
    advice = "Simplify the format or schema, describe it in the instruction, or choose a more capable model."
    return _problem(422, "ANSWER_FORMAT_INVALID", "Answer in the wrong format", detail, advice)


def process_ended() -> Problem:
    detail = (
        "The process that ran this Task ended with no outcome on record. "
        "The Task was cut off, or it finished when its outcome could not be saved, as on a full disk."
    )
    advice = "Branch from it to keep the work done. Check any Tool Call whose outcome is unknown before repeating it."
    return _problem(500, "TASK_PROCESS_ENDED", "Process ended", detail, advice)


def internal_error(error: Exception) -> Problem:
    # Only the type is named: the text of an unexpected exception may hold a secret.
    return _problem(500, "INTERNAL_ERROR", "Internal error", f"The harness met an unexpected {type(error).__name__}.")


def storage_unavailable(error: StorageError) -> Problem:
    return _problem(507, "STORAGE_UNAVAILABLE", "Storage unavailable", str(error), "Then try again.")


def unknown_task(task_id: TaskId) -> Problem:
    detail = f"This data folder holds no Task {task_id} of this Agent Identity from the last {RETENTION.days} days."
    return _problem(404, "NOT_FOUND", "Task not found", detail)


def task_id_reused(task_id: TaskId) -> Problem:
    detail = f"The Task ID {task_id} already names a different request."
    return _problem(409, "TASK_ID_REUSED", "Task ID reused", detail, "Choose another Task ID.")


def invalid_request(detail: str, advice: str) -> Problem:
    return _problem(422, "VALIDATION_ERROR", "Invalid request", detail, advice)


def closing() -> Problem:
    return _problem(503, "SERVICE_UNAVAILABLE", "Closing", "The harness is closing.", "Send it again after a restart.")


@contextmanager
def refused_if_not_stored() -> Iterator[None]:
    """A request whose transaction failed certainly had no effect."""
    try:
        yield
    except StorageError as error:
        raise RefusedError(storage_unavailable(error)) from error
