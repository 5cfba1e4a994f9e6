"""`mcp add`, `import`, `list` and `remove`. Any value of a server's may be a key, so only names are printed."""

import os
import re
import sys
from argparse import Namespace
from itertools import takewhile
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from tomlkit import TOMLDocument, inline_table
from tomlkit.items import Comment, Item, Table, Whitespace

from duale_tui.cli import console, mcp_json
from duale_tui.cli.console import Exit
from duale_tui.config.editing import edit_config, named_table
from duale_tui.config.settings import McpSettings, Settings, config_path
from duale_tui.connect import mcp_connection
from duale_tui.sdk.errors import UsageError
from duale_tui.text.cleaning import one_line
from duale_tui.wording import counted

_CONFIRM = {"always": True, "changes": "changes", "never": False}
_ADDRESS = ("command", "args", "url")
_CREDENTIALS = ("env", "headers")


async def main(arguments: Namespace, settings: Settings) -> Exit:
    return {"add": _add, "import": _import, "list": _list, "remove": _remove}[arguments.action](arguments, settings)


def _add(arguments: Namespace, _: Settings) -> Exit:
    first, *rest = arguments.target
    if re.match(r"\w+://", first):
        if rest:
            raise UsageError("A URL takes no arguments. Give a header with --header.")
        given = {"url": first}
    elif re.fullmatch(r"[\w.-]+:\d+(?:/.*)?", first):
        raise UsageError("A URL starts with http:// or https://.")
    elif " " in first and not rest and not Path(first).expanduser().is_file():
        raise UsageError("There is no such program. Give a command and its arguments as separate words, after --.")
    else:
        # Tasks may be started from any folder. Resolving links would take a venv's python out of its venv.
        is_relative = "/" in first and not first.startswith(("~", "$"))
        given = {"command": os.path.abspath(first) if is_relative else first, "args": rest}  # noqa: PTH100
    given |= {
        "env": _pairs(arguments.env, "=", "--env takes NAME=VALUE."),
        "headers": _pairs(arguments.header, ":", "--header takes 'NAME: VALUE'."),
        "deny": arguments.deny,
    }
    table = {key: value for key, value in given.items() if value}
    seconds = arguments.timeout
    if seconds is not None:
        table["timeout"] = int(seconds) if seconds.is_integer() else seconds
    with edit_config() as document:
        done = _put(document, arguments.name, table, arguments)
    console.line(f"{done} Check it with: duale-tui doctor")
    _warn_if_shared([table])
    return Exit.OK


def _pairs(given: list[str], separator: str, usage: str) -> dict[str, str]:
    parts = [each.partition(separator) for each in given]
    if not all(found and re.fullmatch(r"[\w.-]+", name.strip()) for name, found, _ in parts):
        raise UsageError(usage)
    return {name.strip(): value.strip() if separator == ":" else value for name, _, value in parts}


def _import(arguments: Namespace, _: Settings) -> Exit:
    source = "Standard input" if arguments.file == "-" else arguments.file
    servers = mcp_json.read_servers(_read(arguments.file), source)
    missing = [name for name in arguments.names if name not in servers]
    if missing:
        raise UsageError(f"{source} has no server {missing[0]}. It has: {one_line(', '.join(servers), 400)}.")
    taken: dict[str, dict[str, Any]] = {}
    lines, faults = [], []
    with edit_config() as document:
        for written in dict.fromkeys(arguments.names or servers):
            try:
                name = mcp_json.connection_name(written)
                if name in taken:
                    raise UsageError(f"another server is also named {name} here. Rename one")
                table = mcp_json.server_table(servers[written])
                # What the user chooses now counts for more than what they chose in the other program.
                approvals = {} if arguments.confirm or arguments.allow else mcp_json.approvals(servers[written])
                done = _put(document, name, table | approvals, arguments) + _about_approvals(approvals)
            except UsageError as error:
                faults.append(f"{one_line(written, 60)} was not imported: {str(error).rstrip('.')}.")
            else:
                taken[name], unread = table, mcp_json.unread_settings(servers[written])
                lines.append(f"{done} Not carried over: {', '.join(unread)}." if unread else done)
    for line in lines:
        console.line(line)
    for fault in faults:
        console.complain(fault)
    _warn_if_shared([*taken.values()])
    return Exit.FAILED if faults else Exit.OK


def _about_approvals(approvals: dict[str, Any]) -> str:
    unasked = "all its Tools" if "confirm" in approvals else one_line(", ".join(approvals.get("allow", ())), 400)
    return f" These run unasked, as they did there: {unasked}." if unasked else ""


def _read(file: str) -> bytes:
    try:
        with console.interruptible():
            if file == "-":
                return sys.stdin.buffer.read(mcp_json.MAX_BYTES + 1)
            with Path(file).open("rb") as stream:
                return stream.read(mcp_json.MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {one_line(file.partition('{')[0]) or 'that'}: {error.strerror}.") from None


def _put(document: TOMLDocument, name: str, table: dict[str, Any], arguments: Namespace) -> str:
    """Write one server, and return a sentence that says so."""
    if arguments.confirm:
        table = table | {"confirm": _CONFIRM[arguments.confirm]}
    if arguments.allow:
        table = table | {"allow": arguments.allow}
    try:
        server = McpSettings.model_validate(table)
    except ValidationError as error:
        fault = error.errors()[0]
        allowed = McpSettings.model_fields[str(fault["loc"][0])].description if fault["loc"] else None
        raise UsageError(
            f"The {fault['loc'][0]} should be {allowed}." if allowed else "It needs one command or url."
        ) from None
    mcp_connection(name, server)
    before = document.unwrap().get("mcp", {}).get(name)
    kept = _kept_of(before or {}, table)
    if before == kept | table:
        return f"{name} is already there."
    if before and not arguments.replace:
        raise UsageError(f"There is already another server named {name}. Add --replace to change it.")
    written = named_table(document, "mcp", name)
    for key in (before or {}).keys() - (kept | table).keys():
        del written[key]
    for key, value in table.items():
        if (before or {}).get(key) != value:
            written[key] = _inline(value) if isinstance(value, dict) else value
    lapsed = [key for key in before or {} if key not in (*_ADDRESS, *kept, *table)]
    remark = f" It is another server, so these were not kept: {', '.join(lapsed)}." if lapsed else ""
    return f"{'Replaced' if before else 'Added'} {name}: {_target(server)}.{remark}"


def _kept_of(before: dict[str, Any], table: dict[str, Any]) -> dict[str, Any]:
    """Another server under the same name inherits the safeguards, but no key, and no leave to run unasked."""
    if all((before.get(key) or None) == (table.get(key) or None) for key in _ADDRESS):
        return before
    trust = ("allow", "confirm") if before.get("confirm") is False else ("allow",)
    return {key: value for key, value in before.items() if key not in (*_ADDRESS, *_CREDENTIALS, *trust)}


def _inline(values: dict[str, str]) -> Item:
    table = inline_table()
    table.update(values)
    return table


def _warn_if_shared(tables: list[dict[str, Any]]) -> None:
    path = config_path()
    if any("env" in table or "headers" in table for table in tables) and path.stat().st_mode & 0o044:
        console.remark(f"Other users can read {path}. If it now holds a key, run: chmod 600 {path}")


def _target(server: McpSettings) -> str:
    """Say what a server is. Of a URL, only the host is safe: some services put the key in the path."""
    if server.command is None:
        address = re.match(r"(https?://)(?:[^/?#]*@)?([^/?#]*)(.*)", server.url or "", re.DOTALL)
        if address is None:
            return "a URL from the environment"
        scheme, host, path = address.groups()
        return scheme + host + (path if re.fullmatch(r"(/(mcp|api|v\d)?)*", path) else "/…")
    # Only a first word that names a package or script is shown, and none that follows an option.
    words = [word for word in server.args if word not in ("-y", "--yes", "-m")]
    package = words[:1] if words and re.fullmatch(r"[\w@./-]*(mcp|server|\.py|\.js)[\w@./-]*", words[0]) else []
    package = [word for word in package if not word.startswith("-")]
    command = server.command if Path(server.command).is_file() else server.command.partition(" ")[0]
    more = [f"and {counted(len(words) - len(package), 'argument')}"] if len(words) > len(package) else []
    return " ".join([command, *package, *more])


def _list(arguments: Namespace, settings: Settings) -> Exit:
    if not settings.mcp:
        console.remark(f"{config_path()} has no MCP servers. Add one with: duale-tui mcp add")
    width = max(map(len, settings.mcp), default=0)
    for name, server in settings.mcp.items():
        names = {"env": [*server.env], "headers": [*server.headers], "allow": [*server.allow], "deny": [*server.deny]}
        if arguments.json:
            choices = server.model_dump(include={"enabled", "confirm", "timeout"})
            console.json_line({"name": name, "target": _target(server), **choices, **names})
            continue
        remarks = [] if server.enabled else ["disabled"]
        if "confirm" in server.model_fields_set:
            remarks += [f"confirm: {word}" for word, value in _CONFIRM.items() if value == server.confirm]
        remarks += [f"{key}: {', '.join(listed)}" for key, listed in names.items() if listed]
        console.line(f"{name:<{width}}  {' · '.join([_target(server), *remarks])}")
    return Exit.OK


def _remove(arguments: Namespace, _: Settings) -> Exit:
    with edit_config() as document:
        servers = document.unwrap().get("mcp", {})
        if arguments.name not in servers:
            known = f"It has: {', '.join(servers)}." if servers else "It has none."
            raise UsageError(f"{config_path()} has no MCP server {one_line(arguments.name, 60)}. {known}")
        _remove_table(document, arguments.name, is_last=len(servers) == 1)
    console.line(f"Removed {arguments.name}.")
    return Exit.OK


def _remove_table(document: TOMLDocument, name: str, *, is_last: bool) -> None:
    """tomlkit counts the comments above a table as the end of the one before, and would delete them with it."""
    groups = [(at, group) for at, (key, group) in enumerate(document.body) if key == "mcp" and isinstance(group, Table)]
    slots = [
        (at, group, place, _closing_comments(table))
        for at, group in groups
        for place, (key, table) in enumerate(group.value.body)
        if key == name
    ]
    servers: Any = document["mcp"]
    del servers[name]
    if is_last and "mcp" in document and all(group.is_super_table() for _, group in groups):
        del document["mcp"]
    for at, group, place, comments in slots:
        if document.body[at][1] is group:
            group.value.body[place] = None, Whitespace(comments)
        else:
            document.body[at] = None, Whitespace(document.body[at][1].as_string() + comments)


def _closing_comments(table: Item) -> str:
    items = [item for _, item in table.value.body] if isinstance(table, Table) else []
    if items and isinstance(items[-1], Table):
        return _closing_comments(items[-1])
    closing = [*takewhile(lambda item: isinstance(item, Comment | Whitespace), reversed(items))]
    return "".join(item.as_string() for item in reversed(closing)).lstrip("\n")
