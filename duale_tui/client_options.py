"""What a program passes to `ask`, `next` and `reply`: as a draft, and as the type to read its answer into."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias, TypedDict, TypeVar, cast

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from duale_tui.sdk.deadlines import Deadline, parse_deadline
from duale_tui.sdk.errors import AnswerMismatchError, UsageError
from duale_tui.sdk.events import Answer
from duale_tui.sdk.record import first_fault
from duale_tui.sdk.requests import (
    Capability,
    NamedFormat,
    Priority,
    ResponseFormat,
    RoutingPolicy,
    SchemaFormat,
    TaskId,
    new_task_id,
)
from duale_tui.text.schemas import referent
from duale_tui.workspace.drafts import Draft

T = TypeVar("T")
Format: TypeAlias = NamedFormat | SchemaFormat | Mapping[str, Any]


class Options(TypedDict, total=False):
    streaming: bool
    deadline: Deadline | str | None
    task_id: TaskId
    priority: Priority
    routing_policy: RoutingPolicy
    routing: RoutingPolicy
    capabilities: Sequence[Capability]
    attachments: Sequence[str | Path | tuple[str | Path, str]]
    # The names that version 0.1.0 of Duale AI's own SDK has for the instruction, and for `task_id`.
    action: str
    message: str
    request_id: TaskId | None


class AnswerType:
    """The type that `res=` named: the format to ask for, and how to read the answer."""

    def __init__(self, res: Any) -> None:
        if isinstance(res, Mapping):  # pydantic would take it for a schema of its own
            raise UsageError('res= takes a type. Give a JSON Schema as response_format={"json_schema": …}.')
        self._name = res.__name__ if isinstance(res, type) else str(res)
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(res)
            schema = self._adapter.json_schema()
        except (PydanticUserError, TypeError, SyntaxError) as error:
            refusal = f"res= takes a type that pydantic can describe, and {self._name} is not one."
            if isinstance(error, PydanticUserError) and error.code == "typed-dict-version":
                refusal += " Before Python 3.12, import TypedDict from typing_extensions."
            raise UsageError(refusal) from error
        root = referent(schema, schema.get("$ref")) or schema
        # A structured answer is always a JSON object, so any other value is asked for as its one property.
        self._is_wrapped = root.get("type") != "object"
        if self._is_wrapped:
            definitions = schema.pop("$defs", None)
            schema = {"type": "object", "properties": {"value": schema}, "required": ["value"]}
            schema |= {"$defs": definitions} if definitions else {}
        self.format: ResponseFormat = SchemaFormat(json_schema=schema)

    @classmethod
    def named_by(cls, res: Any) -> Self | None:
        """Text needs no type."""
        return None if res is None or res is str else cls(res)

    def read(self, answer: Answer) -> Any:
        text = answer.text
        try:
            if self._is_wrapped:
                text = json.dumps(json.loads(text)["value"])
            return self._adapter.validate_json(text)
        except ValidationError as error:
            raise AnswerMismatchError(f"The answer is not a {self._name}. {first_fault(error)}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise AnswerMismatchError(f'The answer is not a JSON object with a {self._name} as its "value".') from error


def draft_from(
    instruction: str | None, res: Any, response_format: Format | None, options: Options
) -> tuple[Draft, AnswerType | None]:
    unknown = options.keys() - Options.__annotations__
    if unknown:
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    instruction = _one_of(instruction=instruction, action=options.get("action"), message=options.get("message"))
    if instruction is None:
        raise TypeError("missing argument 'instruction'")
    if res is not None and response_format:
        raise UsageError("Give res= or response_format=, not both.")
    is_bare_schema = isinstance(response_format, Mapping) and "json_schema" not in response_format
    if is_bare_schema or not isinstance(response_format, str | SchemaFormat | Mapping | None):
        raise UsageError('response_format= takes a name such as "json", or {"json_schema": …}. Give a type as res=.')
    answer_type = AnswerType.named_by(res)
    deadline = options.get("deadline")
    if isinstance(deadline, str):
        deadline = parse_deadline(deadline)
    if not isinstance(deadline, Deadline):
        raise UsageError('deadline= takes a timedelta, a datetime or text such as "10m".')
    files, descriptions = _attached(options.get("attachments") or ())
    task_id = _one_of(task_id=options.get("task_id"), request_id=options.get("request_id"))
    draft = Draft(
        instruction,
        deadline=deadline,
        # A mapping is validated with the rest of the request.
        response_format=answer_type.format if answer_type else "text" if res else cast(ResponseFormat, response_format),
        priority=options.get("priority"),
        routing_policy=_routing(options),
        files=files,
        descriptions=descriptions,
        streaming=options.get("streaming"),
        task_id=new_task_id() if task_id is None else task_id,
    )
    return draft, answer_type


def _one_of(**spellings: T | None) -> T | None:
    given = [name for name, value in spellings.items() if value is not None]
    if len(given) > 1:
        raise UsageError(f"{given[0]}= and {given[1]}= are one option. Give only one of them.")
    return spellings[given[0]] if given else None


def _attached(attachments: Sequence[str | Path | tuple[str | Path, str]]) -> tuple[tuple[Path, ...], dict[Path, str]]:
    usage = "attachments= takes a list of paths, or of (path, description) pairs, even for one file."
    if isinstance(attachments, str | Path):
        raise UsageError(usage)
    files, descriptions = [], {}
    for attachment in attachments:
        match attachment:
            case str() | PathLike():
                files.append(Path(attachment).absolute())
            case (str() | PathLike() as path, str(description)):
                files.append(Path(path).absolute())
                descriptions[files[-1]] = description
            case _:
                raise UsageError(usage)
    return tuple(files), descriptions


def _routing(options: Options) -> RoutingPolicy | None:
    routing = _one_of(routing=options.get("routing"), routing_policy=options.get("routing_policy"))
    capabilities = options.get("capabilities")
    if not capabilities:
        return routing
    try:
        asked = RoutingPolicy.model_validate({"required_capabilities": capabilities})
    except ValidationError as error:
        raise UsageError(f"capabilities= cannot be used. {first_fault(error)}") from None
    if routing is None:
        return asked
    required = dict.fromkeys([*(routing.required_capabilities or ()), *(asked.required_capabilities or ())])
    return routing.model_copy(update={"required_capabilities": list(required)})
