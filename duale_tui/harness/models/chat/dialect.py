"""How one server and model want their requests written, where providers differ.

The first guess comes from the model's name. A server that refuses a request says what it objects to, and `corrected`
turns that into the dialect to try next. So a provider behind a gateway, under any name, costs one refused request.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from duale_tui.harness.models.model import ProviderFields

_ALWAYS_SENT = {"role", "content", "tool_calls", "tool_call_id", "id", "type", "function"}
_UNWANTED = re.compile(r"extra|unknown|unrecogni[sz]ed|unsupported|unexpected|not (permitted|allowed|supported)", re.I)
_SCHEMA_KEYWORD = re.compile(r"Unknown name \W{1,2}([\w$]+)\W{1,2} at \W?tools|(additionalProperties)")


@dataclass(frozen=True, slots=True)
class Dialect:
    model: str
    server: str
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    signs_calls: bool = False
    """Gemini wants a signature on every call, and has a stand-in for a call that it did not make."""
    blank_reasoning: str | None = None
    """DeepSeek and Kimi want `reasoning_content` on every reply. This stands in where there was none."""
    keeps_call_ids: bool = True
    reasons_with_tools: bool = True
    """gpt-5.6 takes Tools only with `reasoning_effort` set to "none"."""
    refused: frozenset[str] = frozenset()
    """Fields and schema keywords to leave out."""

    @classmethod
    def guess(cls, model: str, server: str, extra_body: Mapping[str, Any]) -> Self:
        name = model.lower()
        blank = " " if "kimi" in name else "" if "deepseek" in name else None
        return cls(model, server, extra_body, signs_calls="gemini" in name, blank_reasoning=blank)

    def own(self, attached: ProviderFields | None) -> ProviderFields | None:
        """Return what was attached to a reply or a call, if it came from this model on this server."""
        return attached if attached and (attached.model, attached.server) == (self.model, self.server) else None

    def corrected(self, status: int, complaint: str, body: Mapping[str, Any]) -> Self | None:
        """Return a dialect that answers the server's complaint about `body`, or None if there is none to try."""
        if _UNWANTED.search(complaint.replace("extra_content", "")):
            named = {name for name in _optional_fields(body) if re.search(rf"\b{re.escape(name)}\b", complaint)}
            named |= {keyword for match in _SCHEMA_KEYWORD.findall(complaint) for keyword in match if keyword}
            named -= {*self.refused, "properties", "type"}
            if named:
                return replace(self, refused=self.refused | named)
        wants_no_reasoning = "reasoning_effort" in complaint and re.search(r"\b(none|tools)\b", complaint, re.I)
        if wants_no_reasoning and "tools" in body and "reasoning_effort" not in body:  # the user's own value stands
            return replace(self, reasons_with_tools=False)
        if re.search(r"thought[_ ]?signature", complaint, re.IGNORECASE) and not self.signs_calls:
            return replace(self, signs_calls=True)
        if "reasoning_content" in complaint and self.blank_reasoning != " ":
            return replace(self, blank_reasoning="" if self.blank_reasoning is None else " ")
        if re.search(r"tool[_ ]?(call|use)[_ .]?id", complaint, re.IGNORECASE) and self.keeps_call_ids:
            return replace(self, keeps_call_ids=False)
        if "response_format" in body and "response_format" not in self.refused and "stream_options" not in complaint:
            return replace(self, refused=self.refused | {"response_format"})  # the prompt asks for the format too
        if (status == 422 or "stream_options" in complaint) and "stream_options" not in self.refused:
            return replace(self, refused=self.refused | {"stream_options"})
        return None


def _optional_fields(body: Mapping[str, Any]) -> set[str]:
    parts = [part for message in body["messages"] for part in (message, *message.get("tool_calls", ()))]
    return {"stream_options"}.union(*parts) - _ALWAYS_SENT
