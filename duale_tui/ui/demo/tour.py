"""What the tour does and says."""

from collections.abc import Callable

from textual.widget import Widget

from duale_tui.sdk.state import TaskState
from duale_tui.sdk.trace import Executor, ToolCall
from duale_tui.ui.app import DualeApp
from duale_tui.ui.demo.bar import Caption, TourBar
from duale_tui.ui.demo.clock import HURRIED_SPEED, MOCK_SPEED, SLOW_SPEED, TourClock
from duale_tui.ui.demo.keyboard import Keyboard, until
from duale_tui.ui.documents.browser import LibraryScreen
from duale_tui.ui.tables.dialogs import NewTableDialog
from duale_tui.ui.tables.screen import TableScreen

QUESTION = "Summarize the supplier contract."
FOLLOW_UP = "List only the termination clauses."
COLUMNS = ("Is there a cap?", "What are the payment terms?")


class Tour:
    def __init__(self, app: DualeApp, clock: TourClock) -> None:
        self.caption = Caption()
        self.keyboard = Keyboard(app, clock)
        self._app, self._clock = app, clock

    async def play(self) -> None:
        chapters = {
            "Ask": self._ask,
            "Branch": self._branch,
            "Watch the Executors": self._watch_executors,
            "Open a Tool Call": self._open_tool_call,
            "Stop one Task": self._stop_parent,
            "Open a source": self._open_source,
            "Make a table": self._make_table,
        }
        for number, (title, chapter) in enumerate(chapters.items(), 1):
            self.caption.chapter, self.caption.title = f"{number}/{len(chapters)}", title
            await chapter()

    async def start_task(self, instruction: str) -> TaskState:
        await self.keyboard.type(instruction)
        backend = await self._app.workspace.backends.open(self._app.workspace.home)
        await backend.check()  # which waits until the Library is indexed
        await self._clock.pause(0.4)
        return await self.submit()

    async def make_table(self) -> None:
        """Ask `COLUMNS` of the whole Library, and wait for the last cell."""
        await self._press("library")
        await until(lambda: isinstance(self._app.screen, LibraryScreen) and self._app.screen.listed_documents)
        await self._clock.pause(1.5)
        await self._press("library.table")
        await until(lambda: isinstance(self._app.screen, NewTableDialog) and self._app.focused)
        await self._clock.pause(0.8)
        for question in COLUMNS:
            field = self._app.focused
            await self.keyboard.type(question)
            await self._press_key("enter")
            await self._until_focus_leaves(field)
        await self._clock.pause(0.8)
        await self._press_key("enter")
        await until(lambda: isinstance(self._app.screen, TableScreen))
        (table,) = self._app.tables.listed
        await self.watch(lambda: not table.is_running)

    async def submit(self) -> TaskState:
        """Press Enter, and return the new Task once it runs in its pane."""
        deck, known = self._app.main.stage.deck, set(self._app.workspace.tasks.entries)
        await self._press_key("enter")
        await until(lambda: deck.current and deck.current.state.task_id not in known)
        assert deck.current is not None
        state = deck.current.state
        await until(lambda: state.trace.spans or state.ended)
        return state

    async def watch(self, condition: Callable[[], object]) -> None:
        """Let the mock work until something has happened."""
        while not condition():
            await self._clock.pause()

    async def _ask(self) -> None:
        self._clock.mock_speed = SLOW_SPEED
        await self._say("Type an instruction. This mock quotes four sample documents, offline.", then=1.5)
        self._parent = await self.start_task(QUESTION)

    async def _branch(self) -> None:
        await self._say("It runs as a Task. There is no need to wait: type again to branch from it.", then=3)
        self._child = await self.start_task(FOLLOW_UP)
        await self._say("The branch inherits its parent's work so far, and both run side by side.", then=3.5)

    async def _watch_executors(self) -> None:
        await self._say("Below are both Tasks' Executors: the main work, and what it delegates.", then=4)
        await self._say("Each says what it is doing now, and counts its turns and Tool Calls.", then=4)
        await self._say("When it is done, it folds to one row. The bars share one time axis.", then=4)
        self._clock.mock_speed = MOCK_SPEED
        await self.watch(lambda: self._parent.preview)
        self._clock.mock_speed = SLOW_SPEED

    async def _open_tool_call(self) -> None:
        tree = self._app.main.stage.executors.tree_view
        await self._say("Every step is one key down. Unfold an Executor…", then=1)
        await self._press("panes", then=0.6)
        await self._press("trace", then=1)
        await self._press("rows.top", then=0.4)
        while not (isinstance(tree.selected, Executor) and tree.selected.parent):
            await self._press("rows.down", then=0.4)
        await self._press("trace.fold", then=1.5)
        await self._say("…and open a Tool Call, with its arguments, its sources and its result.", then=0.5)
        while not isinstance(tree.selected, ToolCall):
            await self._press("rows.down", then=0.8)
        await self._press("trace.open")
        await until(lambda: self._app.screen is not self._app.main)
        await self._clock.pause(4)
        await self._press("dialog.close")
        await until(lambda: self._app.screen is self._app.main)
        await self._press("trace.fold", then=0.5)

    async def _stop_parent(self) -> None:
        self._clock.mock_speed = MOCK_SPEED
        await self._say("The full summary is no longer needed. Go to its pane, and stop it.", then=1)
        await self._press("pane.1", then=2)
        await self._press("task.stop")
        await self._say("A Stop is for one Task. Its running branch will go on.", then=3, keep_keys=True)
        await self._press_key("enter")
        await until(lambda: self._parent.ended)
        await self._say("Task 1 is Stopped, and keeps what it had written. Task 2 goes on…", then=4, keep_keys=True)
        self._clock.mock_speed = HURRIED_SPEED
        await self.watch(lambda: self._child.ended)
        await self._say("…and completes. Each Task has its own outcome.", then=3)

    async def _open_source(self) -> None:
        await self._say("Check the answer against its document.", then=0.8)
        await self._press("pane.2", then=0.6)
        await self._press("task.first_source")
        await until(lambda: self._app.screen is not self._app.main)
        await self._say("The document opens at the clause that the answer quotes.", then=3, keep_keys=True)
        await self._press("reading.back")
        await until(lambda: self._app.screen is self._app.main)

    async def _make_table(self) -> None:
        await self._say("A table asks the same questions of every document.", then=0.8)
        await self.make_table()
        await self._say("Each cell is a Task, with its own sources. The table exports to Excel.", then=3)
        await self._press("table.back")
        await until(lambda: self._app.screen is self._app.main)

    async def _until_focus_leaves(self, widget: Widget | None) -> None:
        await until(lambda: self._app.focused is not widget)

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
