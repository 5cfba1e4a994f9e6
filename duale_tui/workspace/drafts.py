"""What a user has put together, and the request that it becomes."""

import json
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from duale_tui.sdk.deadlines import Deadline, deadline_instant
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import (
    DEFAULT_DEADLINE,
    Priority,
    ResponseFormat,
    RoutingPolicy,
    SchemaFormat,
    TaskId,
    TaskRequest,
    build_request,
    new_task_id,
)
from duale_tui.workspace.scenarios import SCENARIOS

MAX_ATTACHMENTS = 50
MAX_SCHEMA_BYTES = 1_000_000
MAX_SCHEMA_DEPTH = 64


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

    def request(self, now: datetime) -> TaskRequest:
        """Return the request, or raise `UsageError` naming what is wrong."""
        if self.task_id == self.parent_task_id:
            raise UsageError("A Task cannot continue itself. Give the branch a Task ID of its own.")
        if len(self.files) > MAX_ATTACHMENTS:
            raise UsageError(f"There are {len(self.files)} attachments; the limit is {MAX_ATTACHMENTS}.")
        for file in self.files:
            if not file.is_file():
                raise UsageError(
                    f"Cannot attach {file}: {'it is not a file' if file.exists() else 'there is no such file'}."
                )
        return build_request(
            task_id=self.task_id,
            parent_task_id=self.parent_task_id,
            instruction=self.instruction,
            deadline=deadline_instant(self.deadline, now),
            response_format=self.response_format,
            response_stream=True,
            priority=self.priority,
            routing_policy=self.routing_policy,
            scenario=self.scenario,
        )

    def playing(self, scenario: str, home: Origin) -> "Draft":
        """Return this draft as a scripted hard case, which always runs on the mock."""
        if (card := SCENARIOS.get(scenario)) is None:
            raise UsageError(f"There is no scenario {scenario!r}. Choose from {', '.join(SCENARIOS)}.")
        return replace(
            self,
            instruction=self.instruction or card.instruction,
            scenario=scenario,
            deadline=card.deadline or self.deadline,
            parent_task_id=new_task_id() if card.unknown_parent else self.parent_task_id,
            origin=home if home.backend == "mock" else Origin(backend="mock", identity="default"),
        )


def read_schema(path: Path) -> SchemaFormat:
    """Read a JSON Schema file, or raise `UsageError` naming what is wrong with it."""
    # jsonschema takes longer to import than the rest of start-up, and few Tasks need it.
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for

    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_SCHEMA_BYTES + 1)
        if len(text) > MAX_SCHEMA_BYTES:
            raise UsageError(f"The schema {path} is larger than {MAX_SCHEMA_BYTES:,} characters.")
        schema = json.loads(text)
        if not isinstance(schema, dict):
            raise UsageError(f"The schema {path} is not a JSON object.")
        if _depth(schema) > MAX_SCHEMA_DEPTH:
            raise RecursionError
        validator_for({"$schema": str(schema.get("$schema"))}, Draft202012Validator).check_schema(schema)
    except OSError as error:
        raise UsageError(f"Cannot read the schema {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"The schema {path} is not UTF-8 text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"The schema {path} is not JSON: {error}.") from None
    except RecursionError:
        raise UsageError(f"The schema {path} is nested more than {MAX_SCHEMA_DEPTH} deep.") from None
    except SchemaError as error:
        raise UsageError(f"The schema {path} is not a JSON Schema: at {error.json_path}, {error.message}.") from None
    return SchemaFormat(json_schema=schema)


def _depth(value: object) -> int:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, children), default=0)
