"""A harness that runs a scripted model, with Tools and a Library that do what a test says."""

from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from duale_tui.harness.backend import open_harness
from duale_tui.harness.tools.tool import Tool
from duale_tui.sdk.clock import SystemClock
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.tools import ToolDefinition, ToolResult


def tool(name, result="ok", *, gate=None, timeout=3600.0, parameters=None, invocations=None, read_only=True):
    """A Tool that waits for `gate`, then gives `result`: output, a ToolResult, or an exception to raise."""

    async def run(invocation):
        if invocations is not None:
            invocations.append(invocation)
        if gate:
            await gate.wait()
        if isinstance(result, BaseException):
            raise result
        return (
            result if isinstance(result, ToolResult) else ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output=result)
        )

    parameters = parameters or {"type": "object"}
    return Tool(
        ToolDefinition(
            name=name, description=name, parameters=parameters, timeout_seconds=timeout, read_only=read_only
        ),
        run,
    )


@dataclass
class ScriptedLibrary:
    """Stands in for the Library, and offers the test's Tools in place of its own."""

    offered: list = field(default_factory=list)
    denied: set = field(default_factory=set)
    library: None = None

    async def tools(self, attachments=(), *, attachments_only=False):
        return self.offered

    async def check(self):
        return []

    def summary(self):
        return "Library: scripted"

    def permits(self, document):
        return document not in self.denied

    async def with_text(self, images):
        return set()

    async def check_attachment(self, file, **_):
        pass

    async def describe(self, attachments, *, attachments_only):
        return "The Library is scripted."

    async def check_quotations(self, answer, attachments, *, attachments_only, sources, asked):
        return None


@asynccontextmanager
async def scripted_harness(
    model, *, tools=(), data_dir=None, clock=None, identity="default", library=None, pace=0.0, origin=None, **options
):
    async with open_harness(
        origin=origin or Origin(backend="mock", identity=identity),
        data_dir=data_dir,
        model=model,
        library=library or ScriptedLibrary(list(tools)),
        clock=clock or SystemClock(),
        pace=pace,
        **options,
    ) as harness:
        yield harness
