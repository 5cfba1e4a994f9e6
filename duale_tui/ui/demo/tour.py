"""What the tour does and says."""

from collections.abc import Callable

from duale_tui.sdk.state import TaskState
from duale_tui.sdk.trace import ToolCall
from duale_tui.ui.app import DualeApp
from duale_tui.ui.demo.bar import Caption, TourBar
from duale_tui.ui.demo.clock import TourClock
from duale_tui.ui.demo.keyboard import Keyboard, until

QUESTION = "Summarize the supplier contract."
FOLLOW_UP = "List only the termination clauses."


class Tour:
    def __init__(self, app: DualeApp, clock: TourClock) -> None:
        self.caption = Caption()
        self.keyboard = Keyboard(app, clock)
        self._app, self._clock = app, clock

    async def play(self) -> None:
        chapters = {
            "Ask": self._ask,
            "Branch": self._branch,
            "Read the trace": self._read_trace,
            "Stop one Task": self._stop_parent,
            "When Tools go wrong": self._open_timed_out_call,
        }
        for number, (title, chapter) in enumerate(chapters.items(), 1):
            self.caption.chapter, self.caption.title = f"{number}/{len(chapters)}", title
            await chapter()

    async def start_task(self, instruction: str) -> TaskState:
        await self.keyboard.type(instruction)
        backend = await self._app.workspace.open_backend(self._app.workspace.home)
        await backend.check()  # which waits until the Library is indexed
        await self._clock.pause(0.4)
        return await self._submit()

    async def play_scenario(self, name: str) -> TaskState:
        await self._press("commands", then=0.8)
        await self.keyboard.type(name)
        await self._clock.pause(1.5)
        return await self._submit()

    async def select_timed_out_call(self) -> None:
        """Move up the focused trace, from its last row."""
        tree = self._app.main.stage.trace.tree_view
        await until(lambda: tree.row_count and not tree.watching)
        await self._press("rows.end", then=0.6)
        while not (isinstance(tree.selected, ToolCall) and tree.selected.timed_out):
            await self._press("rows.up", then=0.6)

    async def watch(self, condition: Callable[[], object]) -> None:
        """Let the mock work until something has happened."""
        while not condition():
            await self._clock.pause()

    async def _ask(self) -> None:
        await self._say("Type an instruction. This mock quotes four sample documents, offline.", then=1.5)
        self._parent = await self.start_task(QUESTION)
        await self._say("It runs as a Task, in its own pane. The keyboard stays yours.", then=2)

    async def _branch(self) -> None:
        await self._say("There is no need to wait: a second instruction branches from the first.", then=1)
        self._child = await self.start_task(FOLLOW_UP)
        await self._say("The branch inherits its parent's work so far, and both run side by side.", then=3.5)

    async def _read_trace(self) -> None:
        await self._say("Every Executor, model turn and Tool Call, with its outcome and its time.", then=1)
        await self._press("panes", then=0.8)
        await self._press("trace", then=1.6)
        for _ in range(3):
            await self._press("rows.up", then=1)

    async def _stop_parent(self) -> None:
        await self._say("The full summary is no longer needed. Go to its pane, and stop it.", then=1.6)
        await self._press("pane.1", then=2)
        await self._press("task.stop")
        await self._say("A Stop is for one Task. Its running branch will go on.", then=3, keep_keys=True)
        await self._press_key("enter")
        await until(lambda: self._parent.ended)
        await self._say("Task 1 is Stopped, and keeps what it had written. Task 2 goes on…", then=2, keep_keys=True)
        await self.watch(lambda: self._child.ended)
        await self._say("…and completes.", then=1.5)
        await self._say("Closing a pane loses nothing: every Task stays in the list.", then=1)
        for _ in range(2):
            await self._press("pane.close", then=0.8)

    async def _open_timed_out_call(self) -> None:
        await self._say("The command palette has every action, and hard cases to rehearse.", then=1.5)
        reorder = await self.play_scenario("tool-outcomes")
        await self._say("In this one, four of five Tool Calls do not succeed.", then=1, keep_keys=True)
        await self._press("trace")
        await self.watch(lambda: reorder.ended)
        await self._say("The Task completed all the same. The trace tells what became of each call.", then=2)
        await self.select_timed_out_call()
        await self._press("trace.open")
        await self._say("Timed out is not Failed: the email may have been sent.", then=4, keep_keys=True)
        await self._press("dialog.close", then=0.5)

    async def _submit(self) -> TaskState:
        """Press Enter, and return the new Task once it runs in its pane."""
        deck, known = self._app.main.stage.deck, set(self._app.workspace.entries)
        await self._press_key("enter")
        await until(lambda: deck.current and deck.current.state.task_id not in known)
        assert deck.current is not None
        state = deck.current.state
        await until(lambda: state.trace.spans or state.ended)
        return state

    async def _say(self, text: str, *, then: float, keep_keys: bool = False) -> None:
        self.caption.text = text
        self._show_keys(self.caption.keys if keep_keys else ())
        await self._clock.pause(then)

    async def _press(self, binding_id: str, *, then: float = 0) -> None:
        self._show_keys((*self.caption.keys, self._app.keys[binding_id]))
        await self.keyboard.press(self._app.keys.defaults[binding_id].key.split(",")[0])
        await self._clock.pause(then)

    async def _press_key(self, key: str) -> None:
        self._show_keys((*self.caption.keys, key))
        await self.keyboard.press(key)

    def _show_keys(self, keys: tuple[str, ...]) -> None:
        self.caption.keys = keys
        for screen in self._app.screen_stack:
            screen.query(TourBar).refresh()
