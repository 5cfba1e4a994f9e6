"""The command line's grammar. It imports nothing heavy."""

import argparse
import sys
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, NoReturn

from duale_tui.text.cleaning import one_line
from duale_tui.workspace.scenarios import SCENARIOS

FORMATS = ("text", "markdown", "json", "html", "xml", "yaml", "csv")

_ID = "a Task ID, or a unique prefix of a known one"
_EPILOGUE = """\
With no command, the app opens. ID is a Task ID, or a unique prefix of a known one.
Exit status: 0 completed, 1 failed or refused, 2 wrong usage or settings, 3 stopped, 4 no outcome seen."""

_SETTINGS: dict[str, dict[str, Any]] = {
    "profile": {"metavar": "NAME", "help": "a profile from config.toml"},
    "backend": {"choices": ("mock", "local", "live"), "help": "default: live if DUALEAI_TOKEN is set, else mock"},
    "data_dir": {"metavar": "DIR", "help": "where the journal and the log are kept"},
    "library": {"metavar": "DIR", "help": "a folder of documents for mock and local Tasks"},
    "identity": {"metavar": "NAME", "help": "the Agent Identity of mock and local Tasks"},
    "model": {"metavar": "NAME", "help": "a model of your own; it implies --backend local"},
    "model_url": {"metavar": "URL", "help": "its chat-completions server; default: Ollama on this machine"},
    "tools": {"metavar": "FILE.py", "help": "serve the @tool functions in this file"},
    "pace": {"metavar": "FACTOR", "help": "scale the mock's delays; 0 is instant"},
}
_OF_STORED_TASKS = ("profile", "backend", "data_dir", "library", "identity", "model", "model_url")
"""`list` filters by these. A command that names a Task refuses one that the Task contradicts."""
_SETTINGS_OBEYED: dict[str, Collection[str]] = {
    "demo": ("data_dir", "pace"),
    "run": _SETTINGS,
    "table": _SETTINGS,
    "review": ("data_dir",),
    "score": ("data_dir",),
    "doctor": _SETTINGS,
    "watch": (*_OF_STORED_TASKS, "tools"),
    "stop": _OF_STORED_TASKS,
    "list": _OF_STORED_TASKS,
    "export": _OF_STORED_TASKS,
    "forget": _OF_STORED_TASKS,
    "library": ("profile", "backend", "data_dir"),
    "mcp": ("data_dir",),
}
"""The settings' flags that each command takes. It refuses the others, since it would ignore them."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"duale-tui: {one_line(message, 400)}. See {self.prog} --help.\n")


def _add_settings_flags(parser: argparse.ArgumentParser, names: Collection[str]) -> None:
    group = parser.add_argument_group("settings")
    for name in names:
        # With no default, a flag given before the command's name is not overwritten by its absence after it.
        group.add_argument(_flag(name), default=argparse.SUPPRESS, **_SETTINGS[name])


def _add_command(group: "argparse._SubParsersAction[_Parser]", name: str, summary: str, *, of: str = "") -> _Parser:
    """Add a command, or an action `of` one."""
    added = group.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    _add_settings_flags(added, _SETTINGS_OBEYED[of or name])
    return added


def _flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def _add_library_actions(parser: _Parser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", title="actions", required=True)

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        added = _add_command(actions, name, summary, of="library")
        if name != "list":
            added.add_argument("name", metavar="LIBRARY", help="the Library's path or ID")
        return added

    for name, summary in (("list", "list the Libraries"), ("show", "list a Library's documents with their status")):
        action(name, summary).add_argument("--json", action="store_true", help="print a line of JSON for each")
    flag = action("add", "upload what is new or changed, making the Library if need be").add_argument
    flag("paths", metavar="PATH", nargs="+", help="a folder or a file")
    flag = action("remove", "delete documents, or with none named the whole Library, after asking").add_argument
    flag("documents", metavar="DOCUMENT", nargs="*", default=[], help="a document's name or ID")
    flag("--yes", action="store_true", help="do not ask")


def _add_mcp_actions(parser: _Parser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", title="actions", required=True)
    action = partial(_add_command, actions, of="mcp")
    adding = action("add", "add a server: mcp add NAME URL, or mcp add NAME -- COMMAND ARGUMENT...")
    flag = adding.add_argument
    flag("name", metavar="NAME", help="up to 32 letters, digits, hyphens and underscores")
    flag("target", metavar="URL_OR_COMMAND", nargs="+", help="a command goes last, after --")
    flag("--env", metavar="NAME=VALUE", action="append", default=[], help="for a command; may be repeated")
    flag("--header", metavar="'NAME: VALUE'", action="append", default=[], help="for a URL; may be repeated")
    flag("--deny", metavar="GLOB", action="append", default=[], help="block these Tools; may be repeated")
    flag("--timeout", metavar="SECONDS", type=float, help="for one call; default: 60")
    importing = action("import", "add the servers of another program's mcpServers JSON")
    importing.add_argument("file", metavar="FILE", help="- reads it from standard input")
    importing.add_argument("names", metavar="NAME", nargs="*", default=[], help="only these servers")
    for flag in (adding.add_argument, importing.add_argument):
        flag("--confirm", choices=("always", "changes", "never"), help="which calls need approval; default: changes")
        flag("--allow", action="append", default=[], metavar="GLOB", help="Tools that run without approval")
        flag("--replace", action="store_true", help="change a server that is already there")
    flag = action("list", "list the servers, without starting them").add_argument
    flag("--json", action="store_true", help="print a line of JSON for each")
    action("remove", "remove a server").add_argument("name", metavar="NAME")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    words = sys.argv[1:] if argv is None else argv
    if not words:  # the app's first frame need not wait for the grammar
        return argparse.Namespace(command=None, version=False)
    parser = _Parser(
        prog="duale-tui",
        description="Run, branch, watch and stop Duale AI Tasks.",
        epilog=_EPILOGUE,
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    _add_settings_flags(parser, _SETTINGS)
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    command = partial(_add_command, commands)

    command("demo", "play a tour of the app on throwaway data")

    run = command("run", "run one Task and print its answer")
    flag, either = run.add_argument, run.add_mutually_exclusive_group().add_argument
    flag("instruction", metavar="INSTRUCTION", nargs="?", help="what to do; - reads it from standard input")
    either("--reply", metavar="ID", help="reply to this Completed Task: the model sees its answer")
    either("--continue", dest="parent", metavar="ID", help="branch from this Task: its work, not its answer")
    flag("--deadline", dest="task_deadline", metavar="WHEN", help="90s, 10m or an RFC 3339 time; default: 30m")
    flag("--task-id", metavar="ID", help="choose the Task ID; repeating it starts no second Task")
    flag("--format", choices=FORMATS, help="the answer's format")
    flag("--schema", metavar="FILE", help="a JSON Schema that the answer must fit")
    flag("--priority", choices=("standard", "fast"), help="on Duale AI, fast is priced differently")
    flag("--routing", metavar="JSON", help='a routing policy, such as {"target_accuracy": 0.9}')
    flag("--attach", metavar="FILE", action="append", default=[], help="a file, or - for piped text; may be repeated")
    flag("--table", metavar="NAME", help="attach this table, for the model to query")
    flag("--scenario", metavar="NAME", help=f"play a scripted hard case on the mock: {', '.join(SCENARIOS)}")
    either = run.add_mutually_exclusive_group().add_argument
    either("--detach", action="store_true", help="print the Task ID once it is accepted, and leave it running")
    either("--strict", action="store_true", help="exit with 1 if any Tool Call did not succeed")
    flag("--yes", action="store_true", help="go on from a Task though Tools that it had are missing")
    flag("--json", action="store_true", help="print every event as a line of JSON")

    table = command("table", "ask the same questions of many documents, and print a table")
    flag = table.add_argument
    flag("questions", metavar="QUESTION", nargs="*", help="each becomes a column")
    each = "a file, a folder or a quoted glob; each file becomes a row"
    flag("--each", metavar="PATH", nargs="+", action="append", required=True, help=each)
    flag("--rows", choices=("files", "folders"), default="files", help="with folders, each subfolder is one row")
    flag("--columns", metavar="FILE", help="a TOML file of columns, each with a name, a question and a type")
    flag("--schema", metavar="FILE", help="a JSON Schema: one question, and a column for each property")
    flag("--name", metavar="NAME", help="the table's name in the journal; default: its folder's")
    flag("--output", metavar="FILE", help="write a .csv, .xlsx or .jsonl file, and no CSV on standard output")
    flag("--deadline", dest="task_deadline", metavar="WHEN", help="how long each cell has once it starts; default: 30m")
    flag("--retry", action="store_true", help="also run cells that failed, were stopped or may have had an Effect")
    flag("--yes", action="store_true", help="do not ask before starting Tasks that cost money")
    flag("--detach", action="store_true", help="print the table's name, and leave it running")
    flag("--json", action="store_true", help="print a line of JSON for each cell as it ends, and no CSV")

    flag = command("review", "take back the corrections and ticks in a table's exported file").add_argument
    flag("table", metavar="TABLE", help="its name")
    flag("file", metavar="FILE", help="a .xlsx or .csv file that it was exported to")

    flag = command("score", "compare a table's answers with known ones").add_argument
    flag("table", metavar="TABLE", help="its name")
    flag("--against", metavar="FILE|TABLE", required=True, help="a sheet of known answers, or a table's checked cells")
    flag("--at-least", metavar="PERCENT", type=float, default=0, help="exit with 1 if fewer are right")
    flag("--json", action="store_true", help="print lines of JSON, the last with the totals")

    flag = command("watch", "follow a Task to its outcome, or print the outcome recorded").add_argument
    flag("id", metavar="ID", help=_ID)
    flag("--json", action="store_true", help="print every event as a line of JSON")

    flag = command("stop", "request a Stop for each of these Tasks").add_argument
    flag("ids", metavar="ID", nargs="+", help=_ID)
    flag("--reason", metavar="TEXT", default="", help="why; it is recorded with the outcome")

    flag = command("list", "list Tasks, newest first").add_argument
    flag(
        "--search",
        metavar="TEXT",
        help="only those with all these words in the name, instruction or answer, or this ID",
    )
    flag("--tables", action="store_true", help="list the tables instead")
    flag("--json", action="store_true", help="print a line of JSON for each Task")

    flag = command("export", "print a Task with its branches, outcomes and traces").add_argument
    flag("id", metavar="ID", help=_ID)
    flag("--only", choices=("answer", "conversation"), help="its answer alone, or the conversation that leads to it")
    flag(
        "--format",
        choices=("md", "json", "html", "otlp", "test"),
        default="md",
        help="test is a pytest file that replays it; default: md",
    )
    flag("--content", action="store_true", help="with otlp: include instructions, arguments and results")
    flag("--send", action="store_true", help="with otlp: post it to the collector in OTEL_EXPORTER_OTLP_ENDPOINT")

    forget = command("forget", "erase a Task's whole chain, or a table, from this machine")
    either = forget.add_mutually_exclusive_group(required=True).add_argument
    either("id", metavar="ID", nargs="?", help=_ID)
    either("--table", metavar="NAME", help="a table, with its questions, reviews and Tasks")
    _add_library_actions(command("library", "manage Libraries on Duale AI"))
    _add_mcp_actions(command("mcp", "manage the MCP servers in config.toml"))
    command("doctor", "check the settings and the connection, without starting a Task")
    arguments, surplus = parser.parse_known_args(argv)
    if arguments.command == "table":  # argparse takes only the questions that come together
        arguments.questions += [word for word in surplus if not word.startswith("-")]
        surplus = [word for word in surplus if word.startswith("-")]
    if arguments.command == "mcp" and arguments.action == "add":
        if surplus:  # they are not repeated, since they may hold a key
            commands.choices["mcp"].error("put the server's command last, after --, as in: mcp add NAME -- npx -y x")
        if "--" in words and arguments.name in words[: words.index("--")]:  # argparse drops the command's own --
            arguments.target = list(words[words.index("--") + 1 :]) or arguments.target
    if arguments.command:  # a flag before the command's name was parsed with all the others
        obeyed = _SETTINGS_OBEYED[arguments.command]
        surplus += [_flag(name) for name in _SETTINGS if name in arguments and name not in obeyed]
    if surplus:
        unquoted = arguments.command == "run" and not surplus[0].startswith("-")
        hint = ". Put the instruction in quotes" if unquoted else ""
        commands.choices.get(arguments.command, parser).error(f"cannot use {one_line(' '.join(surplus), 60)}{hint}")
    return arguments
