"""What a server says of its models: their names, and how much context each holds. No two servers say it alike."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from duale_tui.harness.models.chat.faults import ONCE, RequestError
from duale_tui.harness.models.chat.server import Server

_SIZE_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens")
"""In the list of models at vLLM, OpenRouter, Groq, Mistral and Anthropic."""
_SELF_HOSTED_OWNERS = ("library", "llamacpp", "organization_owner")
"""`owned_by` at Ollama, llama.cpp and LM Studio."""
_LOADING_SECONDS = 600


class ServerContext(NamedTuple):
    tokens: int | None = None
    cuts: bool = False
    """Whether the server cuts a longer request without saying so. Others refuse it."""
    is_settled: bool = True
    """False if asking again later may tell more."""


async def list_models(server: Server) -> dict[str, dict[str, Any]]:
    """Return each model's entry by its name, or raise `RequestError`."""
    try:
        listing = await server.look_up("models")
    except RequestError as error:
        if error.status not in (400, 401) or not server.diagnosis.key:
            raise
        listing = await _anthropic_listing(server, error)
    if not isinstance(listing, list) and not (isinstance(listing, dict) and "data" in listing):
        raise server.diagnosis.wrong_address("its reply is not a list of models")
    entries = _entries(listing if isinstance(listing, list) else listing["data"])
    # Gemini lists `models/NAME` and is asked for `NAME`. For llama.cpp the same start is part of a file's path.
    by_id = {entry["id"]: entry for entry in entries if isinstance(entry.get("id"), str)}
    return {name if name.endswith(".gguf") else name.removeprefix("models/"): entry for name, entry in by_id.items()}


async def _anthropic_listing(server: Server, first_refusal: RequestError) -> Any:
    """Anthropic takes a bearer token for chat completions, but not on this route."""
    try:
        return await server.look_up_as_anthropic("models")
    except RequestError:
        raise first_refusal from None


async def check_key(server: Server, listed: dict[str, dict[str, Any]]) -> None:
    """llama.cpp lists its models to anyone. Raise `RequestError` if it refuses the key on another route."""
    if any(entry.get("owned_by") == "llamacpp" for entry in listed.values()):
        try:
            await server.look_up("../props")
        except RequestError as error:
            if error.status == 401:
                raise


def is_named(listed: object, model: str) -> bool:
    """Anthropic lists a model with its date, and also answers to the name without it."""
    undated = re.sub(r"-[0-9]{8}$", "", str(listed))
    return undated == model or listed in (model, f"{model}:latest", model.removeprefix("models/"))


async def server_context(server: Server, model: str) -> ServerContext:
    """Never raises: a server that does not tell is no fault."""
    try:
        listed = await list_models(server)
    except RequestError as error:
        if error.attempts > ONCE:
            return ServerContext(is_settled=False)
        listed = {}
    entry = next((entry for name, entry in listed.items() if is_named(name, model)), {})
    served = [_at(entry, "top_provider", "context_length"), _at(entry, "meta", "n_ctx")]
    tokens = _size(*served, *map(entry.get, _SIZE_FIELDS))
    if tokens:
        return ServerContext(tokens)
    self_hosted = server.url.scheme == "http" or entry.get("owned_by") in _SELF_HOSTED_OWNERS
    if self_hosted and server.url.path.rstrip("/").endswith("/v1"):
        for ask in (_ollama, _llama_cpp, _lm_studio):
            with suppress(RequestError):
                context = await ask(server, model)
                if context:
                    return context
    # A proxy in front of Ollama may pass on only the routes below /v1.
    return ServerContext(cuts=entry.get("owned_by") == "library" and server.url.host != "ollama.com")


async def _ollama(server: Server, model: str) -> ServerContext | None:
    """Ollama settles the size when it loads a model. What the model was trained for is no guide: it serves far less."""
    if not isinstance(_at(await server.look_up("../api/ps"), "models"), list):
        return None
    shown = None
    with suppress(RequestError):
        shown = await server.look_up("../api/show", {"model": model})
    if _at(shown, "remote_host"):  # it only passes requests on to a service
        return ServerContext()
    # Even a loaded model is loaded again, since another program may have asked for a size that we will not get.
    was_loaded = False
    with suppress(RequestError):
        await server.look_up("../api/generate", {"model": model}, seconds=_LOADING_SECONDS)
        was_loaded = True
    loaded = _entries(_at(await server.look_up("../api/ps"), "models"))
    served = [each.get("context_length") for each in loaded if is_named(each.get("name"), model)]
    parameter = re.search(r"^num_ctx\s+([0-9]{1,9})\s*$", str(_at(shown, "parameters")), re.MULTILINE)
    tokens = _size(*served, int(parameter[1]) if parameter else None)
    return ServerContext(tokens, cuts=True, is_settled=was_loaded or bool(served))


async def _llama_cpp(server: Server, _model: str) -> ServerContext | None:
    tokens = _size(_at(await server.look_up("../props"), "default_generation_settings", "n_ctx"))
    return ServerContext(tokens) if tokens else None


async def _lm_studio(server: Server, model: str) -> ServerContext | None:
    for entry in _entries(_at(await server.look_up("../api/v0/models"), "data")):
        if entry.get("id") == model:
            tokens = _size(entry.get("loaded_context_length"))
            return ServerContext(tokens, cuts=True, is_settled=tokens is not None)
    return None


def _entries(value: object) -> list[dict[str, Any]]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def _at(value: object, *path: str) -> object:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _size(*candidates: object) -> int | None:
    return next((each for each in candidates if isinstance(each, int) and 256 <= each <= 100_000_000), None)
