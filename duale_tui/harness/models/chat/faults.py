"""What can go wrong with a model server: the cause, the cure, and how often it is worth trying again."""

import json
import math
import re
from dataclasses import dataclass, field
from datetime import datetime
from email.utils import parsedate_to_datetime

import httpx
from pydantic import SecretStr

from duale_tui.sdk.problems import Problem
from duale_tui.sdk.text import one_line

ONCE = 1
BRIEFLY = 3
PATIENTLY = 10
UNTIL_DUE = math.inf

_OVERFLOW = re.compile(r"context[ _](size|length|window)|prompt is too long", re.IGNORECASE)
_LASTING = re.compile(
    r"requires more system memory|(unable|failed) to load model|missing data required|not support", re.IGNORECASE
)
"""What Ollama and llama.cpp say, with a 500, when no later attempt could do better."""
_SEE_LOG = "Look at the model server's log, then run it again."
FIT_CONTEXT = (
    "Set context_tokens in config.toml to the server's context size, "
    "or raise that size (OLLAMA_CONTEXT_LENGTH for Ollama, --ctx-size for llama.cpp)."
)


class RequestError(Exception):
    def __init__(
        self, code: str, detail: str, advice: str, *, attempts: float = ONCE, wait: float = 0, status: int = 502
    ) -> None:
        super().__init__(detail)
        self.attempts, self.wait = attempts, wait
        self.problem = Problem(
            title="The model gave no usable reply", status=status, detail=detail, error_code=code, advice=advice
        )


def broken(detail: str, attempts: float = PATIENTLY) -> RequestError:
    return RequestError("MODEL_SERVER_FAILED", detail, _SEE_LOG, attempts=attempts)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """Words the faults of one server. Whatever it says passes through `quote`, since it may echo the key."""

    model: str
    url: str
    key: SecretStr | None = field(repr=False)

    def quote(self, text: str) -> str:
        if self.key:
            secret = self.key.get_secret_value()
            text = text.replace(secret, "[key]").replace(json.dumps(secret)[1:-1], "[key]")
        return one_line(text, 300)

    def message_in(self, body: str) -> str:
        try:
            said = json.loads(body)
        except (ValueError, RecursionError):
            said = body
        while isinstance(said, dict):
            said = said.get("error") or said.get("message") or said.get("detail")
        return self.quote(said if isinstance(said, str) else body).rstrip(".") or "no reason given"

    def no_reply(self, error: httpx.HTTPError, *, was_up: bool) -> RequestError:
        cause = self.quote(str(error)).rstrip(".") or type(error).__name__
        if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            return broken(f"The connection to the model server broke: {cause}.")
        return RequestError(
            "MODEL_SERVER_UNREACHABLE",
            f"Cannot connect to the model server at {self.url}: {cause}.",
            "Start it (for Ollama: ollama serve), or give its address with --model-url.",
            # One that was answering a moment ago is probably restarting.
            attempts=PATIENTLY if was_up else BRIEFLY,
            status=503,
        )

    def wrong_address(self, what: str) -> RequestError:
        advice = "Check --model-url. It usually ends in /v1."
        return RequestError("MODEL_URL_WRONG", f"{self.url} does not serve chat completions: {what}.", advice)

    def refusal(self, response: httpx.Response, body: str, now: datetime) -> RequestError:
        status, said = response.status_code, self.message_in(body)
        detail = f"The model server answered {status}: {said}."
        attempts: float = ONCE
        if status in (401, 403):
            code, advice = "MODEL_KEY_REFUSED", f"{'Check' if self.key else 'Set'} DUALE_TUI_MODEL_KEY."
        elif status == 404 and "model" in said.lower():
            code, advice = "MODEL_NOT_FOUND", self.get_the_model
        elif status < 400 or status in (404, 405):
            return self.wrong_address(f"it answered {status} ({said})")
        elif "does not support tools" in said or "--jinja" in said or "--enable-auto-tool-choice" in said:
            code, advice = "MODEL_WITHOUT_TOOLS", "Choose a --model that can call Tools, or enable them on the server."
        elif status != 429 and (status == 413 or _OVERFLOW.search(said)):
            code, advice = "MODEL_CONTEXT_EXCEEDED", FIT_CONTEXT
        elif status == 402 or "insufficient_quota" in body:
            code, advice = "MODEL_QUOTA_SPENT", "Check the credit of the account that DUALE_TUI_MODEL_KEY belongs to."
        elif status in (429, 503, 529):
            code, advice = "MODEL_SERVER_BUSY", "Try again later, with a later deadline or fewer Tasks at once."
            attempts = UNTIL_DUE
        elif status >= 500 or status == 408:
            code, advice = "MODEL_SERVER_FAILED", _SEE_LOG
            attempts = ONCE if status in (501, 505) or _LASTING.search(said) else UNTIL_DUE
        else:
            code, advice = "MODEL_REQUEST_REFUSED", "Check that the model takes what was sent, such as images."
        return RequestError(code, detail, advice, attempts=attempts, wait=_retry_after(response, now), status=status)

    @property
    def get_the_model(self) -> str:
        return f"Check --model, or fetch it (for Ollama: ollama pull {self.model})."


def _retry_after(response: httpx.Response, now: datetime) -> float:
    value = response.headers.get("retry-after", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    try:
        return (parsedate_to_datetime(value) - now).total_seconds()
    except (ValueError, TypeError):
        return 0
