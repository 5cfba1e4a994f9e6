"""Problem Details (RFC 9457), and what a user can do about each."""

from duale_tui.sdk.record import Record

_NEXT_STEPS = {
    "TASK_DEADLINE_EXCEEDED": "Run it again with a later deadline, or branch from it to keep the work done.",
    "PARENT_TASK_UNAVAILABLE": "Check the parent's Task ID, and try again later.",
    "PARENT_TASK_NOT_FOUND": "A Task can be continued for 30 days. Start a new Task.",
    "CONTINUATION_UNAVAILABLE": "The history that this branch needs is gone. Start a new Task.",
    "AUTHENTICATION_FAILED": "Check DUALEAI_TOKEN, or run duale-tui doctor.",
    "AUTHORIZATION_FAILED": "Ask an administrator to give this Agent Identity the permission.",
    "RATE_LIMIT_EXCEEDED": "Wait a little, or lower max_running in the settings.",
    "SERVICE_UNAVAILABLE": "Try again later.",
    "BILLING_LIMIT_EXCEEDED": "Ask the Tenant's owner to raise the billing limit.",
    "VALIDATION_ERROR": "Correct the request and send it again.",
    "NOT_FOUND": "Check the Task ID, and that it belongs to this Agent Identity.",
    "INTERNAL_ERROR": "Run it again. If it fails again, report it with these details.",
    "LLM_NO_PROGRESS": "Reword the instruction or split it into smaller Tasks.",
    "CONTENT_FILTERED": "Reword the instruction, or leave out the material that was refused.",
}


class FieldProblem(Record):
    message: str
    field: str | None = None


class Problem(Record):
    title: str
    status: int
    detail: str
    error_code: str
    retryable: bool | None = None
    retry_after_seconds: float | None = None
    owner_action_required: bool | None = None
    request_id: str | None = None
    errors: list[FieldProblem] | None = None
    advice: str | None = None
    """The next step, when whoever raised the problem knows better than its code. Ours, not the wire's."""

    @property
    def next_step(self) -> str:
        known = self.advice or _NEXT_STEPS.get(self.error_code)
        if known:
            return known
        if self.owner_action_required:
            return "The Tenant's owner has to act before this can work."
        return "Run it again." if self.retryable else "Fix the cause, then run it again."

    @property
    def explanation(self) -> str:
        """The detail, with what was wrong with each field."""
        faults = (f"{error.field}: {error.message}" if error.field else error.message for error in self.errors or ())
        return " ".join([self.detail, *faults])

    def __str__(self) -> str:
        request = f" (request {self.request_id})" if self.request_id else ""
        return f"{self.error_code}: {self.explanation}{request} {self.next_step}"
