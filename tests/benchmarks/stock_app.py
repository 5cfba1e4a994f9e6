"""Textual's own Markdown and Tree, used as its guide shows, above a text area. They have no wire and no journal.

Each argument is a `Load`'s instruction: one with a trace is given a Tree, and any other a Markdown.
"""

import sys

from textual.app import App
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Markdown, TextArea, Tree

from duale_tui.sdk.events import ExecutorStarted, ToolCallEnded, ToolCallStarted
from tests.benchmarks.load import Load


class StockAnswer(VerticalScroll):
    def compose(self):
        yield Markdown()

    async def play(self, load):
        self.anchor()
        stream = Markdown.get_stream(self.query_one(Markdown))
        await load.play(lambda event: stream.write(event.delta))


class StockTrace(Tree):
    def __init__(self):
        super().__init__("Trace")

    async def play(self, load):
        self.anchor()
        self.root.expand()
        nodes = {None: self.root}

        async def show(event):
            match event:
                case ExecutorStarted(parent_span_id=str()):  # it shares the row of its `delegate` call
                    nodes[event.span_id] = nodes[event.parent_span_id]
                case ExecutorStarted() | ToolCallStarted():
                    nodes[event.span_id] = nodes[event.parent_span_id].add(f"{event.name} Running", expand=True)
                case ToolCallEnded():
                    node = nodes[event.span_id]
                    node.set_label(node.label.plain.replace("Running", "Succeeded"))

        await load.play(show)


class StockApp(App):
    AUTO_FOCUS = "TextArea"
    CSS = "Horizontal > * { width: 1fr; } TextArea { height: 3; }"

    def __init__(self, loads):
        super().__init__()
        self._loads = loads

    def compose(self):
        yield Horizontal(*(StockTrace() if load.trace_rows else StockAnswer() for load in self._loads))
        yield TextArea()

    def on_ready(self):
        for widget, load in zip(self.query_one(Horizontal).children, self._loads, strict=True):
            self.run_worker(widget.play(load))


if __name__ == "__main__":
    StockApp([Load.of(instruction) for instruction in sys.argv[1:]]).run()
