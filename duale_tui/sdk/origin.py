"""Where a Task runs."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from pydantic import Field, SerializationInfo, SerializerFunctionWrapHandler, model_serializer

from duale_tui.sdk.record import Record

BackendName: TypeAlias = Literal["mock", "local", "live"]

STORED = {"stored": True}
"""The serialization context of the journal, which alone is given `Origin.key_digest`."""


class Origin(Record):
    """A Task is followed and stopped at its origin, and continued there unless another profile is chosen."""

    backend: BackendName
    identity: str | None = None
    """The Agent Identity. On Duale AI it is None until the service has said whose the token is."""
    endpoint: str | None = None
    """Duale AI's address, or the model server's."""
    model: str | None = None
    library: str | None = None
    """The harness's Library folder; None is no Library, or on the mock the sample."""
    profile: str | None = None
    key_digest: str | None = Field(None, repr=False)
    """Recognises the key or token that the Task used. The backend fills it in when it accepts the Task."""

    @model_serializer(mode="wrap")
    def _without_key_digest(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        fields = dump(self)
        if self.key_digest is None or info.context != STORED:
            fields.pop("key_digest", None)
        if self.profile is None:
            fields.pop("profile", None)
        return fields

    def __str__(self) -> str:
        place = f" at {self.endpoint}" if self.endpoint else ""
        model = f" ({self.model})" if self.model else ""
        return f"{self.backend}{model}{place}" + (f", identity {self.identity}" if self.identity else "")


@dataclass(frozen=True, slots=True)
class Prices:
    """What a profile says that a million tokens cost."""

    input: float
    output: float
    currency: str

    def estimate(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1_000_000


@dataclass(frozen=True, slots=True)
class Cost:
    """An estimate, from a Task's tokens and its profile's prices."""

    amount: float
    currency: str
