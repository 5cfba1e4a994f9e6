"""Documents to put in a Library, and a way to call its Tools."""

from duale_tui.harness.tools.library import LibraryTools
from duale_tui.harness.tools.tool import Invocation
from duale_tui.sdk.clock import SystemClock
from tests.clocks import START

PRIVATE_KEY = "-----BEGIN {0}-----\n{1}\n-----END {0}-----\n".format("RSA PRIVATE KEY", "NotARealKey0" * 6)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def files_with(folder, *words):
    """Return the files under `folder` that have any of these words anywhere in their bytes."""
    contents = {file: file.read_bytes().lower() for file in folder.rglob("*") if file.is_file()}
    return [file for file, content in contents.items() if any(word.lower().encode() in content for word in words)]


async def call(library, name, attachments=(), clock=None, **arguments):
    """Make the first call of a new Task."""
    tools = {
        tool.definition.name: tool for tool in await LibraryTools(library, clock or SystemClock()).tools(attachments)
    }
    return await tools[name].run(Invocation("task", "call", arguments, START, attachments))


async def listed(library, **arguments):
    return [entry["document"] for entry in (await call(library, "library_list", **arguments)).output["documents"]]


async def found(library, query, **arguments):
    matches = (await call(library, "library_search", query=query, **arguments)).output["matches"]
    return [(match["document"], match["heading"]) for match in matches]
