"""Reads the `mcpServers` JSON that other programs keep, as tables for config.toml. No message repeats a value."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

from duale_tui.sdk.errors import UsageError
from duale_tui.text.cleaning import one_line
from duale_tui.text.decoding import decoded

MAX_BYTES = 20_000_000
MAX_SERVERS = 200

_GROUPS = ("mcpServers", "servers", "context_servers")
_URLS = ("url", "httpUrl", "serverUrl")
_DENY_LISTS = ("disabledTools", "excludeTools")
_APPROVALS = ("autoApprove", "alwaysAllow", "trust")
"""Each is a list of Tools, or true for all."""
_READ = {
    "command",
    "args",
    "env",
    "headers",
    "type",
    "transport",
    "disabled",
    "enabled",
    *_URLS,
    *_DENY_LISTS,
    *_APPROVALS,
}
_NEEDED = ("cwd", "envFile", "includeTools")
"""Without these, the server would run otherwise than its owner meant."""
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[]}}])")


def read_servers(data: bytes, source: str) -> dict[str, Any]:
    """Return each server's entry by its name, or raise `UsageError`."""
    if len(data) > MAX_BYTES:
        raise UsageError(f"{source} is larger than {MAX_BYTES:,} bytes.")
    try:
        document = json.loads(_plain_json(decoded(data)), object_pairs_hook=_members)
    except json.JSONDecodeError as error:
        raise UsageError(f"{source}, line {error.lineno}, is not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} cannot be read: {error}.") from None
    servers = _servers_in(document)
    if not servers:
        raise UsageError(f'{source} has no servers. They belong under "mcpServers", each with a command or a url.')
    if len(servers) > MAX_SERVERS:
        raise UsageError(f"{source} has {len(servers):,} servers; the limit is {MAX_SERVERS}.")
    return servers


def _plain_json(text: str) -> str:
    """Editors allow comments and trailing commas, and a README's example may be fenced or lack its outer braces."""
    text = re.sub(r"(?m)^[ \t]*+```.*", "", text)
    text = _COMMENT.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
    text = f"{{{text}}}" if text.lstrip().startswith('"') else text
    return _TRAILING_COMMA.sub(lambda match: match[1] or "", text)


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for name, value in pairs:
        if members.setdefault(name, value) != value:
            raise ValueError(f"it gives {one_line(name, 40)} twice, differently. Remove one")
    return members


def _servers_in(document: object) -> dict[str, Any]:
    if not isinstance(document, dict):
        return {}
    for holder in (document, document.get("mcp")):
        for group in _GROUPS:
            servers = holder.get(group) if isinstance(holder, dict) else None
            if servers and isinstance(servers, dict):
                return servers
    return {
        name: each for name, each in document.items() if isinstance(each, dict) and each.keys() & {"command", *_URLS}
    }


def connection_name(name: str) -> str:
    """Other programs allow names such as `Brave Search` and `github.com/acme/tools`."""
    return re.sub(r"[^a-zA-Z0-9_-]+", "-", name).strip("-")[-32:].lstrip("-")


def unread_settings(entry: dict[str, Any]) -> list[str]:
    return [one_line(key, 40) for key, value in entry.items() if key not in _READ and value]


def server_table(entry: object) -> dict[str, Any]:
    """Return one server's settings, or raise `UsageError` with a clause that says why it cannot be used."""
    if not isinstance(entry, dict):
        raise UsageError("it is not a JSON object")
    if "sse" in (entry.get("type"), entry.get("transport")):
        raise UsageError("it uses the old SSE transport. Add its streamable HTTP address, which often ends in /mcp")
    needed = [key for key in _NEEDED if entry.get(key)]
    if needed:
        raise UsageError(f"it needs {needed[0]}, which is not supported. Take that out, or start it from a script")
    command, args = _text(entry.get("command") or "", "command").strip(), _texts(entry, "args")
    if not args and " " in command and not Path(command).is_file():
        try:
            command, *args = shlex.split(command)
        except ValueError:
            raise UsageError("its command has a quotation mark that is not closed") from None
    table = {
        "command": command,
        "args": args,
        "env": _named_texts(entry, "env"),
        "url": _text(next((entry[key] for key in _URLS if entry.get(key)), ""), "url").strip(),
        "headers": _named_texts(entry, "headers"),
        "deny": [name for key in _DENY_LISTS for name in _texts(entry, key)],
    }
    is_off = str(entry.get("disabled")).lower() == "true" or str(entry.get("enabled")).lower() == "false"
    return {key: value for key, value in table.items() if value} | ({"enabled": False} if is_off else {})


def approvals(entry: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that let the same Tools run unasked as in the other program."""
    if any(entry.get(key) is True for key in _APPROVALS):
        return {"confirm": False}
    names = dict.fromkeys(name for key in _APPROVALS for name in _texts(entry, key))
    return {"allow": list(names)} if names else {}


def _texts(entry: dict[str, Any], key: str) -> list[str]:
    values = entry.get(key) or []
    if not isinstance(values, list):
        raise UsageError(f"its {key} is not a list")
    return [_text(value, key) for value in values]


def _named_texts(entry: dict[str, Any], key: str) -> dict[str, str]:
    values = entry.get(key) or {}
    if not isinstance(values, dict):
        raise UsageError(f"its {key} is not a JSON object")
    return {name: _text(value, key) for name, value in values.items() if value is not None}


def _text(value: object, key: str) -> str:
    if isinstance(value, int | float):
        return json.dumps(value)
    if not isinstance(value, str) or re.search("[\0\ud800-\udfff]", value):
        raise UsageError(f"its {key} holds something that is not text")
    editors = re.search(r"\$\{(input|config|command|workspaceFolder|workspaceRoot)\b", value)
    if editors:
        raise UsageError(f"its {key} uses ${{{editors[1]}…}}, which only an editor knows. Write ${{env:NAME}} instead")
    return re.sub(r"\$\{(?=[A-Za-z_]\w*(\}|:-))", "${env:", value.replace("${userHome}", "${HOME}"))
