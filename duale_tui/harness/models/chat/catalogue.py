"""What a server says of its models: their names, and how much context each holds. No two servers say it alike."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from duale_tui.harness.models.chat.faults import RequestError
from duale_tui.harness.models.chat.server import Server

_SIZE_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length")
"""In the list of models at vLLM, OpenRouter, Groq and Mistral."""
_SELF_HOSTED_OWNERS = ("library", "llamacpp", "organization_owner")
"""`owned_by` at Ollama, llama.cpp and LM Studio."""


class ContextSize(NamedTuple):
    tokens: int | None
    once_loaded: bool = False
    """Whether to ask again after a reply: Ollama and LM Studio settle the size when they load the model."""


async def list_models(server: Server) -> dict[str, dict[str, Any]]:
    """Return each model's entry by its name, or raise `RequestError`."""
    listing = await server.look_up("models")
    if not isinstance(listing, list) and not (isinstance(listing, dict) and "data" in listing):
        raise server.diagnosis.wrong_address("its reply is not a list of models")
    entries = _entries(listing if isinstance(listing, list) else listing["data"])
    # Gemini lists `models/NAME` and is asked for `NAME`. For llama.cpp the same start is part of a file's path.
    return {
        name if name.endswith(".gguf") else name.removeprefix("models/"): entry
        for entry in entries
        if isinstance(name := entry.get("id"), str)
    }


def is_named(listed: object, model: str) -> bool:
    return listed in (model, f"{model}:latest", model.removeprefix("models/"))


async def context_size(server: Server, model: str) -> ContextSize:
    """Never raises: a server that does not tell is no fault."""
    try:
        listed = await list_models(server)
    except RequestError as error:
        if error.problem.error_code == "MODEL_SERVER_UNREACHABLE":
            return ContextSize(None, once_loaded=True)
        listed = {}
    entry = next((entry for name, entry in listed.items() if is_named(name, model)), {})
    served = [_at(entry, "top_provider", "context_length"), _at(entry, "meta", "n_ctx")]
    if tokens := _size(*served, *map(entry.get, _SIZE_FIELDS)):
        return ContextSize(tokens)
    self_hosted = server.url.scheme == "http" or entry.get("owned_by") in _SELF_HOSTED_OWNERS
    if self_hosted and server.url.path.rstrip("/").endswith("/v1"):
        for ask in (_ollama, _llama_cpp, _lm_studio):
            with suppress(RequestError):
                if size := await ask(server, model):
                    return size
    return ContextSize(None)


async def _ollama(server: Server, model: str) -> ContextSize | None:
    if not isinstance(loaded := _at(await server.look_up("../api/ps"), "models"), list):
        return None
    if tokens := _size(*(each.get("context_length") for each in _entries(loaded) if is_named(each.get("name"), model))):
        return ContextSize(tokens)
    # The size that the model was trained for is no guide: Ollama serves far less unless it is told otherwise.
    parameters = None
    with suppress(RequestError):
        parameters = _at(await server.look_up("../api/show", {"model": model}), "parameters")
    chosen = re.search(r"^num_ctx\s+([0-9]{1,9})\s*$", str(parameters), re.MULTILINE)
    return ContextSize(_size(int(chosen[1])) if chosen else None, once_loaded=True)


async def _llama_cpp(server: Server, _model: str) -> ContextSize | None:
    tokens = _size(_at(await server.look_up("../props"), "default_generation_settings", "n_ctx"))
    return ContextSize(tokens) if tokens else None


async def _lm_studio(server: Server, model: str) -> ContextSize | None:
    for entry in _entries(_at(await server.look_up("../api/v0/models"), "data")):
        if entry.get("id") == model:
            tokens = _size(entry.get("loaded_context_length"))
            return ContextSize(tokens, once_loaded=tokens is None)
    return None


def _entries(value: object) -> list[dict[str, Any]]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def _at(value: object, *path: str) -> object:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _size(*candidates: object) -> int | None:
    return next((each for each in candidates if isinstance(each, int) and 256 <= each <= 100_000_000), None)
