"""The one error tree. Each message names the cause and, where there is one, the next step."""

from collections.abc import Iterator

from duale_tui.sdk.problems import Problem


class DualeError(Exception):
    """The base of every error that this package raises on purpose."""


class UsageError(DualeError):
    """A request or a setting cannot be used as given. Nothing was sent."""


class StorageError(DualeError):
    """A file in the data folder cannot be read or written. It was left as it was."""


class ProblemError(DualeError):
    def __init__(self, problem: Problem) -> None:
        super().__init__(str(problem))
        self.problem = problem

    @property
    def problem_details(self) -> Problem:
        """The name that Duale AI's own SDK uses."""
        return self.problem


class RefusedError(ProblemError):
    """The request certainly had no effect: the backend said no, or it never left this machine."""


class DualeAIAuthError(RefusedError):
    """The token was refused, or its Agent Identity lacks a permission. Only a program's calls raise it."""


class UnconfirmedError(ProblemError):
    """The request may have arrived, but no reply did. Sending it again under the same Task ID is safe."""


class TaskFailedError(ProblemError):
    """The Task Outcome is a failure."""


class TaskStoppedError(DualeError):
    """The Task Outcome is stopped."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The Task was stopped: {reason}")
        self.reason = reason


class OutcomeNotSeenError(DualeError):
    """Following a Task ended without its outcome. That says nothing about the Task."""


class AnswerMismatchError(DualeError):
    """The Task completed, but its answer does not fit the model that `res=` named."""


class ToolError(DualeError):
    """Raise this in a Tool to fail the call with a message that the model may read."""


class OutcomeUnknownError(ToolError):
    """Raise this in a Tool that cannot tell whether it had its Effect. The call is not tried again."""


# The names that Duale AI's own SDK uses.
DualeAIError = DualeError
BusinessError = ProblemError


def with_causes(error: BaseException) -> Iterator[BaseException]:
    """Yield an exception and all that led to it, outermost first, with the members of any group."""
    waiting, seen = [error], set()
    while waiting:
        each = waiting.pop()
        if id(each) in seen:
            continue
        seen.add(id(each))
        yield each
        cause = each.__cause__ or each.__context__
        if cause is not None:
            waiting.append(cause)
        if isinstance(each, BaseExceptionGroup):
            waiting.extend(each.exceptions)
