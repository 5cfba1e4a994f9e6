"""What a user has put together, and the request that it becomes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from duale_tui.journal.tasks import SendOptions, StoredTask
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.cells import CellRules
from duale_tui.sdk.deadlines import Deadline, deadline_instant
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.replies import carried_part, reply_instruction
from duale_tui.sdk.requests import (
    DEFAULT_DEADLINE,
    MAX_DESCRIPTION,
    MAX_INSTRUCTION,
    Priority,
    ResponseFormat,
    RoutingPolicy,
    SchemaFormat,
    TaskId,
    TaskRequest,
    build_request,
    new_task_id,
)
from duale_tui.sdk.state import TaskState
from duale_tui.text.decoding import decoded
from duale_tui.text.schemas import MAX_NESTING, UnusableSchemaError
from duale_tui.validation import check_schema
from duale_tui.workspace.scenarios import SCENARIOS

MAX_ATTACHMENTS = 50
MAX_SCHEMA_BYTES = 1_000_000
_ASKED = (
    "instruction",
    "parent_task_id",
    "replies_to",
    "response_format",
    "priority",
    "routing_policy",
    "scenario",
    "attachments_only",
    "cell",
)
"""The fields of a request that must be the same when its Task ID is used again."""


@dataclass(frozen=True, slots=True)
class Draft:
    instruction: str
    parent_task_id: TaskId | None = None
    deadline: Deadline = DEFAULT_DEADLINE
    response_format: ResponseFormat | None = None
    priority: Priority | None = None
    routing_policy: RoutingPolicy | None = None
    files: tuple[Path, ...] = ()
    scenario: str | None = None
    origin: Origin | None = None
    """None means the parent's, or else the workspace's own."""
    task_id: TaskId = field(default_factory=new_task_id)
    reply: bool = False
    """Whether to carry the parent's answer along with the instruction. The parent must have Completed."""

    descriptions: Mapping[Path, str] = field(default_factory=dict)
    """What some of the files are, for the model."""
    streaming: bool | None = True
    """None leaves it to the parent, or else to the backend."""
    attachments_only: bool = False
    """Whether to hide the Library and earlier Tasks from it."""
    cell: CellRules | None = None
    deadline_after_queue: bool = False
    """Whether the deadline is counted from when it leaves the queue."""
    group: int | None = None
    """Tasks that are started by the thousand share a group's number. They are not listed, nor followed unasked."""

    @classmethod
    def like(cls, stored: StoredTask, origin: Origin) -> "Draft":
        """Return a draft that asks at `origin` what a stored Task asked, and has as long to run.

        Choosing a model of one's own replaces the Task's earlier preferences for a model.
        """
        request, options, can = stored.request, stored.options, capabilities_of(origin)
        assert request is not None
        return cls(
            request.instruction,
            request.parent_task_id,
            deadline=request.deadline - stored.entry.submitted_at,
            response_format=request.response_format,
            priority=request.priority if can.takes_routing else None,
            routing_policy=request.routing_policy if can.takes_routing else None,
            files=options.files,
            scenario=request.scenario if can.scenarios else None,
            origin=origin,
            reply=stored.entry.is_reply,
            descriptions=options.descriptions,
            attachments_only=bool(request.attachments_only),
            cell=request.cell,
        )

    @property
    def options(self) -> SendOptions:
        return SendOptions(self.files, self.descriptions, self.deadline_after_queue)

    def resuming(self, task_id: TaskId) -> "Draft":
        """Return this draft as a branch of the Task that it was, whose history has its files and any carried answer."""
        return replace(self, parent_task_id=task_id, reply=False, files=(), descriptions={}, scenario=None)

    def repeats(self, request: TaskRequest, first: TaskState, options: SendOptions) -> bool:
        """Whether this draft, as `request`, asks what an earlier Task did. Its deadline and streaming may differ."""
        if first.request is None or (self.files, self.descriptions) != (options.files, options.descriptions):
            return False
        if self.origin and not _same_place(self.origin, first.origin):
            return False
        return all(getattr(request, name) == getattr(first.request, name) for name in _ASKED)

    def file_changed_since(self, first: TaskState) -> Path | None:
        """Return a file whose bytes are not those that the Task which it `repeats` was sent. This reads the disk."""
        from duale_tui.documents.store import digest_of  # a command that reads no documents does not load this

        sent = (first.request and first.request.attachments) or ()
        for file, attachment in zip(self.files, sent, strict=False):
            try:
                if attachment.digest and attachment.digest != digest_of(file):
                    return file
            except OSError as error:
                raise UsageError(f"Cannot attach {file}: {error.strerror}.") from None
        return None

    def request(self, now: datetime, parent_answer: str | None = None) -> TaskRequest:
        """Return the request, carrying the answer that it replies to, or raise `UsageError` naming what is wrong."""
        if self.task_id == self.parent_task_id:
            raise UsageError("A Task cannot continue itself. Give the branch a Task ID of its own.")
        if len(self.files) > MAX_ATTACHMENTS:
            raise UsageError(f"There are {len(self.files)} attachments; the limit is {MAX_ATTACHMENTS}.")
        for file in self.files:
            if not file.is_file():
                raise UsageError(
                    f"Cannot attach {file}: {'it is not a file' if file.exists() else 'there is no such file'}."
                )
        for file, description in self.descriptions.items():
            if len(description) > MAX_DESCRIPTION:
                raise UsageError(f"The description of {file.name} is longer than {MAX_DESCRIPTION} characters.")
        request = build_request(
            task_id=self.task_id,
            parent_task_id=self.parent_task_id,
            instruction=self.instruction,
            deadline=deadline_instant(self.deadline, now),
            response_format=self.response_format,
            response_stream=self.streaming,
            priority=self.priority,
            routing_policy=self.routing_policy,
            scenario=self.scenario,
            attachments_only=self.attachments_only or None,
            cell=self.cell,
        )
        if parent_answer is None:
            return request
        carried = carried_part(parent_answer, request.instruction)
        if len(reply_instruction(request.instruction, carried)) > MAX_INSTRUCTION:
            raise UsageError("This reply is so long that it leaves no room for the answer. Shorten it, or branch.")
        return request.model_copy(update={"replies_to": carried})

    def playing(self, scenario: str, home: Origin) -> "Draft":
        """Return this draft as a scripted hard case, which always runs on the mock."""
        card = SCENARIOS.get(scenario)
        if card is None:
            raise UsageError(f"There is no scenario {scenario!r}. Choose from {', '.join(SCENARIOS)}.")
        return replace(
            self,
            instruction=self.instruction or card.instruction,
            scenario=scenario,
            deadline=card.deadline or self.deadline,
            parent_task_id=new_task_id() if card.unknown_parent else self.parent_task_id,
            origin=home if capabilities_of(home).scenarios else Origin(backend="mock", identity="default"),
        )


def _same_place(wanted: Origin, used: Origin) -> bool:
    # On Duale AI the identity is not known until the service has accepted a Task.
    same_identity = None in (wanted.identity, used.identity) or wanted.identity == used.identity
    names = ("backend", "endpoint", "model", "library")
    return same_identity and all(getattr(wanted, name) == getattr(used, name) for name in names)


def read_schema(path: Path) -> SchemaFormat:
    """Read a JSON Schema file, or raise `UsageError` naming what is wrong with it."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SCHEMA_BYTES + 1)
        if len(data) > MAX_SCHEMA_BYTES:
            raise UsageError(f"The schema {path} is larger than {MAX_SCHEMA_BYTES:,} bytes.")
        schema = json.loads(decoded(data))
        if not isinstance(schema, dict):
            raise UsageError(f"The schema {path} is not a JSON object.")
        check_schema(schema)
    except OSError as error:
        raise UsageError(f"Cannot read the schema {path}: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"The schema {path} is not JSON: {error}.") from None
    except RecursionError:
        raise UsageError(f"The schema {path} is nested more than {MAX_NESTING} deep.") from None
    except UnusableSchemaError as error:
        raise UsageError(f"The schema {path} cannot be used as a JSON Schema: {error}.") from None
    return SchemaFormat(json_schema=schema)
