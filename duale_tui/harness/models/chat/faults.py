"""What can go wrong with a model server: the cause, the cure, and how often it is worth trying again."""

import json
import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

import httpx
from pydantic import SecretStr

from duale_tui.harness.models.model import CONTEXT_EXCEEDED, RATE_LIMIT_TOO_LOW
from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.problems import Problem
from duale_tui.text.cleaning import one_line

ONCE = 1
BRIEFLY = 3
PATIENTLY = 10
UNTIL_DUE = math.inf
"""How many attempts a fault is worth."""

UNREACHABLE = "MODEL_SERVER_UNREACHABLE"
BUSY = "MODEL_SERVER_BUSY"

_SEE_LOG = "Look at the model server's log, then run it again."
_TRY_LATER = "Try again later, with a later deadline or fewer Tasks at once."
_CREDIT = "Check the credit of the account that {key} belongs to."
_GET_THE_MODEL = "Check --model, or fetch it (for Ollama: ollama pull {model})."
_FILTERED = "The provider's content filter refused it. Reword the instruction, or leave out the document."
_OVER_THE_RATE = (
    "One request is more than the account's rate limit of tokens per minute. "
    "Shorten the instruction, offer fewer Tools, or have the provider raise the limit."
)
FIT_CONTEXT = (
    "Raise the server's context size (OLLAMA_CONTEXT_LENGTH for Ollama, --ctx-size for llama.cpp), "
    "and any context_tokens in config.toml with it."
)


class _Rule(NamedTuple):
    words: str
    """A pattern for what the server says."""
    code: str
    advice: str
    attempts: float = ONCE


_RULES = (
    _Rule(
        r"api[ _]key[ _](not valid|invalid|expired)|(invalid|incorrect)[ _]api[ _]key", "MODEL_KEY_REFUSED", "{set_key}"
    ),
    _Rule(
        r"content[_ ]?(filter|policy|management)|ResponsibleAI|moderation|flagged|content exists risk",
        "CONTENT_FILTERED",
        _FILTERED,
    ),
    _Rule(
        r"insufficient[_ ](quota|balance|credits?)|credit balance|billing_(hard_limit|not_active)|limit: 0\b"
        r"|exceeded_current_quota|account.{0,80}suspended|(usage|spending) limit|free-models-per-day",
        "MODEL_QUOTA_SPENT",
        _CREDIT,
    ),
    _Rule(
        r"PerDay",
        "MODEL_QUOTA_SPENT",
        "The day's quota is spent. Run it again tomorrow, or raise the quota of the account that {key} belongs to.",
    ),
    _Rule(r"request too large.*(per min|\bTPM\b)", RATE_LIMIT_TOO_LOW, _OVER_THE_RATE),
    _Rule(
        r"does not support tools|support tool use|--jinja|--enable-auto-tool-choice|tool.calling.? is not supported",
        "MODEL_WITHOUT_TOOLS",
        "Choose a --model that can call Tools, or enable them on the server.",
    ),
    _Rule(
        r"reasoning_effort.*\bnone\b|tools.*reasoning_effort",
        "MODEL_REQUEST_REFUSED",
        "Correct reasoning_effort in the profile's extra_body, or leave it out.",
    ),
    _Rule(
        r"v1/responses|responses (api|endpoint)|not a chat model|not supported in the v1/chat/completions",
        "MODEL_WITHOUT_CHAT",
        "{model} is not served through chat completions, and duale-tui does not speak the Responses API. "
        "Choose another --model.",
    ),
    _Rule(
        r"unsupported_country|(location|region|country).{0,20} not supported",
        "MODEL_REQUEST_REFUSED",
        "The provider does not serve the place that the request came from. Choose another provider.",
    ),
    _Rule(
        r"tool_use_failed|(error parsing|failed to parse) tool call",
        "MODEL_TOOL_CALL_REFUSED",
        "Run it again, or choose a stronger --model.",
        BRIEFLY,
    ),
    _Rule(
        r"invalid schema for function|invalid_function_parameters|function_declarations",
        "MODEL_REQUEST_REFUSED",
        "The server refuses a Tool's schema. Correct that Tool, or deny it in its [mcp.NAME] table.",
    ),
    _Rule(
        r"jinja (exception|template)|TemplateError|roles must alternate",
        "MODEL_SERVER_FAILED",
        "The model's chat template refused the request. Update the model or its template, or choose another.",
    ),
    _Rule(
        r"DeploymentNotFound|model_not_found|not a valid model|invalid model|model not exist"
        r"|model_decommissioned|no models loaded",
        "MODEL_NOT_FOUND",
        _GET_THE_MODEL,
    ),
)
"""Tried in order. Providers agree on statuses even less than on words: a bad key is a 400 at Gemini."""
_OVERFLOW = re.compile(
    r"context[ _](size|length|window)|(prompt|input) is too long|maximum (number of tokens|prompt length)"
    r"|model token limit",
    re.IGNORECASE,
)
_STATED_SIZE = re.compile(
    r"(?:maximum (?:context|prompt|model) length (?:is|of)|context (?:size|length|window)(?: is| of| is only)?"
    r"|tokens allowed|limit of|token limit:) \(?([0-9][0-9,]{3,10})|([0-9]{4,9}) maximum",
    re.IGNORECASE,
)
_RATE = re.compile(r"rate[ _]limit|per min", re.IGNORECASE)
_LASTING = re.compile(
    r"requires more system memory|(unable|failed) to load model|missing data required|not support|schema|grammar",
    re.IGNORECASE,
)
"""What Ollama and llama.cpp say, with a 500, when no later attempt could do better."""


class RequestError(DualeError):
    """One request failed. A turn gives up after `attempts` of these, and waits at least `wait` seconds between."""

    def __init__(self, code: str, detail: str, advice: str, *, attempts: float = ONCE, status: int = 502) -> None:
        super().__init__(detail)
        self.attempts, self.status, self.detail = attempts, status, detail
        self.wait = 0.0
        self.complaint = ""
        """All that the server said, if it objected to the request's form. It is never shown."""
        self.may_be_about_images = False
        self.stated_tokens: int | None = None
        """The size of the context, if the server named it in refusing a longer request."""
        self.problem = Problem(
            title="The model gave no usable reply", status=status, detail=detail, error_code=code, advice=advice
        )


class LostReplyError(RequestError):
    """The connection broke, or the reply stalled."""

    def __init__(self, detail: str) -> None:
        super().__init__("MODEL_SERVER_FAILED", detail, _SEE_LOG, attempts=PATIENTLY)


def broken(detail: str, attempts: float = PATIENTLY) -> RequestError:
    return RequestError("MODEL_SERVER_FAILED", detail, _SEE_LOG, attempts=attempts)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """Words the faults of one server. Whatever it says passes through `quote`, since it may echo the key."""

    model: str
    url: str
    key: SecretStr | None = field(repr=False)
    key_variable: str | None
    """None if the settings pair no key with this server."""
    proxy_variable: str | None

    def quote(self, text: str) -> str:
        if self.key:
            secret = self.key.get_secret_value()
            text = text.replace(secret, "[key]").replace(json.dumps(secret)[1:-1], "[key]")
        return one_line(text, 300)

    def no_reply(self, error: Exception) -> RequestError:
        cause = self.quote(str(error)).rstrip(".") or type(error).__name__
        if isinstance(error, httpx.HTTPError) and not isinstance(
            error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError
        ):
            return LostReplyError(f"The connection to the model server broke: {cause}.")
        attempts = BRIEFLY
        route, advice = "", "Start it (for Ollama: ollama serve), or give its address with --model-url."
        if self.proxy_variable:
            route, advice = f" through the proxy in {self.proxy_variable}", self._check_proxy
            if re.search(r"^40[37]|auth|password|not allowed", cause, re.IGNORECASE):
                attempts = ONCE
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            attempts, advice = ONCE, "Check the address. To trust a private certificate, set SSL_CERT_FILE to its CA."
        elif "WRONG_VERSION_NUMBER" in cause or "RECORD_LAYER_FAILURE" in cause:
            attempts, advice = ONCE, "It does not speak TLS. Try http:// in its address."
        detail = f"Cannot connect to the model server at {self.url}{route}: {cause}."
        return RequestError(UNREACHABLE, detail, advice, attempts=attempts, status=503)

    def wrong_address(self, what: str) -> RequestError:
        advice = "Check --model-url. It usually ends in /v1."
        return RequestError("MODEL_URL_WRONG", f"{self.url} does not serve chat completions: {what}.", advice)

    def refusal(self, status: int, body: str, wait: float = 0) -> RequestError:
        said = _read_error(body)
        error = self._diagnose(status, said, f"The model server answered {status}: {self._words(said)}.")
        error.wait = wait or said.wait
        return error

    def error_in_reply(self, body: str) -> RequestError:
        """Gateways answer 200 before they ask the provider, and so report its refusal inside the reply."""
        said = _read_error(body)
        if said.status:
            return self.refusal(said.status, body)
        detail = f"The model server broke off its reply: {self._words(said)}."
        error = self._diagnose(400 if "invalid_request" in said.everything else 502, said, detail)
        error.attempts = min(error.attempts, PATIENTLY)
        return error

    @property
    def get_the_model(self) -> str:
        return self._filled(_GET_THE_MODEL)

    @property
    def _check_proxy(self) -> str:
        return f"Check {self.proxy_variable}, or list the server in NO_PROXY."

    def _words(self, said: "_Said") -> str:
        return self.quote(said.message).rstrip(".") or "no reason given"

    def _diagnose(self, status: int, said: "_Said", detail: str) -> RequestError:
        rule = next((rule for rule in _RULES if re.search(rule.words, said.everything, re.IGNORECASE)), None)
        rule = rule or self._rule_for_status(status, said.everything)
        if rule is None:
            return self.wrong_address(f"it answered {status} ({self._words(said)})")
        error = RequestError(rule.code, detail, self._filled(rule.advice), attempts=rule.attempts, status=status)
        if rule.attempts == ONCE and rule.code in ("MODEL_REQUEST_REFUSED", "MODEL_SERVER_FAILED"):
            error.complaint = said.everything
        # Servers have too many ways of refusing an image to tell by the words alone.
        names_images = "image" in said.everything.lower() and rule.code not in (BUSY, CONTEXT_EXCEEDED)
        error.may_be_about_images = names_images or bool(error.complaint)
        stated = _STATED_SIZE.search(said.message)
        if stated and rule.code == CONTEXT_EXCEEDED:
            error.stated_tokens = int((stated[1] or stated[2]).replace(",", ""))
        return error

    def _rule_for_status(self, status: int, said: str) -> _Rule | None:
        attempts: float = ONCE
        if status == 407:
            code, advice = UNREACHABLE, f"The proxy wants a user name and password. {self._check_proxy}"
        elif status in (401, 403):
            code, advice = "MODEL_KEY_REFUSED", "{set_key}"
        elif status == 404 and "image" in said.lower():  # OpenRouter has "no endpoints" that take one
            code, advice = "MODEL_REQUEST_REFUSED", "Choose another --model."
        elif status == 404 and re.search("model|deployment", said, re.IGNORECASE):
            code, advice = "MODEL_NOT_FOUND", _GET_THE_MODEL
        elif status < 400 or status in (404, 405):
            return None
        elif status == 402:
            code, advice = "MODEL_QUOTA_SPENT", _CREDIT
        elif status == 413 and _RATE.search(said):
            code, advice = RATE_LIMIT_TOO_LOW, _OVER_THE_RATE
        elif status != 429 and (status == 413 or _OVERFLOW.search(said)):
            code, advice = CONTEXT_EXCEEDED, FIT_CONTEXT
        elif status in (429, 503, 529):
            code, advice, attempts = BUSY, _TRY_LATER, UNTIL_DUE
        elif status >= 500 or status == 408:
            code, advice = "MODEL_SERVER_FAILED", _SEE_LOG
            attempts = ONCE if status in (501, 505) or _LASTING.search(said) else UNTIL_DUE
        else:
            code = "MODEL_REQUEST_REFUSED"
            advice = "If it names a field, set or correct that in a profile's extra_body."
        return _Rule("", code, advice, attempts)

    def _filled(self, advice: str) -> str:
        if self.key_variable:
            set_key = f"{'Check' if self.key else 'Set'} {self.key_variable}."
        else:
            set_key = (
                "No key was sent, since a key goes only to its own server. Name its variable as key_variable in a "
                f"profile, or set DUALE_TUI_MODEL_KEY and give --model-url {self.url}."
            )
        return advice.format(model=self.model, key=self.key_variable or "the key", set_key=set_key)


_CODE_FIELDS = ("code", "status_code", "status", "type", "param", "quotaId")
_NESTING_FIELDS = (
    *("choices", "error", "message", "detail", "metadata", "raw", "reasons", "innererror"),
    *("details", "violations"),  # Gemini's
)


class _Said(NamedTuple):
    message: str
    everything: str
    """The message with the error's codes, to match rules against. It leaves out any echo of the request."""
    status: int | None
    wait: float
    """The seconds that Gemini asks for, in place of Retry-After."""


def _read_error(body: str) -> _Said:
    """Find the reason in an error's body. Providers nest it in lists, in objects, and in JSON within JSON."""
    messages: list[str] = []
    codes: list[object] = []
    waits: list[float] = []

    def visit(value: object, depth: int) -> None:
        if isinstance(value, str):
            try:
                inner = json.loads(value) if value.lstrip().startswith(("{", "[")) else None
            except (ValueError, RecursionError):
                inner = None
            if inner is None:
                messages.append(value)
            value = inner
        if isinstance(value, list) and depth < 12:
            for each in value[:5]:
                visit(each, depth + 1)
        elif isinstance(value, dict) and depth < 12:
            codes.extend(value[key] for key in _CODE_FIELDS if value.get(key))
            if isinstance(value.get("loc"), list):  # FastAPI's form, which Mistral uses
                messages.append(f"{value.get('msg')} ({'.'.join(map(str, value['loc']))})")
            delay = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)s", str(value.get("retryDelay")))
            if delay:
                waits.append(float(delay[1]))
            for key in _NESTING_FIELDS:
                visit(value.get(key), depth + 1)

    page_title = re.search(r"<title>([^<]+)</title>", body, re.IGNORECASE) if body.lstrip().startswith("<") else None
    visit(page_title[1] if page_title else body, 0)  # a proxy in front of the server answers with a web page
    message = ": ".join(dict.fromkeys(each.rstrip(". ") for each in messages if each)) or body
    status = next((int(str(code)) for code in codes if re.fullmatch(r"[45][0-9][0-9]", str(code))), None)
    return _Said(message, " ".join([*message[:4000].split(), *map(str, codes)]), status, max(waits, default=0))
