"""A draft's options, as the user typed them."""

from datetime import datetime, timedelta
from os.path import expanduser
from pathlib import Path

from duale_tui.sdk.deadlines import deadline_instant, parse_deadline
from duale_tui.sdk.record import Record
from duale_tui.sdk.requests import NamedFormat, Priority, RoutingPolicy, SchemaFormat, TaskId
from duale_tui.wording import counted
from duale_tui.workspace.drafts import Draft, read_schema


class Options(Record):
    deadline: str
    answer_format: NamedFormat | None = None
    schema_file: str = ""
    earlier_schema: SchemaFormat | None = None
    """From a request that was brought back, which knows its schema but not the file."""
    priority: Priority | None = None
    routing: RoutingPolicy | None = None
    files: tuple[Path, ...] = ()

    @classmethod
    def like(cls, draft: Draft, deadline: str) -> "Options":
        answer = draft.response_format
        return cls(
            deadline=deadline,
            answer_format=answer if isinstance(answer, str) else None,
            earlier_schema=answer if isinstance(answer, SchemaFormat) else None,
            priority=draft.priority,
            routing=draft.routing_policy if draft.routing_policy != RoutingPolicy() else None,
            files=draft.files,
        )

    def draft(self, instruction: str, parent_task_id: TaskId | None) -> Draft:
        """Return the draft with these options, or raise `UsageError`."""
        schema = read_schema(Path(expanduser(self.schema_file))) if self.schema_file else None  # noqa: PTH111
        return Draft(
            instruction,
            parent_task_id,
            deadline=parse_deadline(self.deadline),
            response_format=schema or self.answer_format or self.earlier_schema,
            priority=self.priority,
            routing_policy=self.routing,
            files=self.files,
        )

    def check(self, now: datetime) -> None:
        deadline_instant(self.draft("", None).deadline, now)

    def time_given(self, now: datetime) -> timedelta:
        deadline = parse_deadline(self.deadline)
        return deadline if isinstance(deadline, timedelta) else deadline - now

    def summary(self) -> list[str]:
        """Return the deadline, and whatever else is set."""
        deadline = parse_deadline(self.deadline)
        if isinstance(deadline, datetime):
            when = f"{deadline.astimezone():%Y-%m-%d %H:%M}"
        elif deadline.total_seconds() % 60:
            when = f"{deadline.total_seconds():g} s"
        else:
            hours, minutes = divmod(int(deadline.total_seconds()) // 60, 60)
            when = " ".join(f"{count} {unit}" for count, unit in ((hours, "h"), (minutes, "min")) if count)
        parts = [
            f"deadline {when}",
            "schema" if self.schema_file else self.answer_format or (self.earlier_schema and "schema"),
            "fast" if self.priority == "fast" else None,
            "routing" if self.routing else None,
            counted(len(self.files), "attachment") if self.files else None,
        ]
        return [part for part in parts if part]
