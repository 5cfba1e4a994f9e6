"""What is really written to the terminal, repaint by repaint, against Textual's own picture of the whole screen."""

import pyte
from rich.console import Console
from textual import events
from textual.content import Content
from textual.geometry import Size

from duale_tui.ui.internals.compositor import Patches
from duale_tui.ui.tasklist.view import TaskList
from duale_tui.ui.text.view import TextView
from tests.clocks import eventually
from tests.ui.test_trace import with_every_outcome

SIZE = (120, 36)


def attach_terminal(user, monkeypatch):
    terminal = pyte.Screen(*SIZE)
    stream, console = pyte.Stream(terminal), Console(color_system="truecolor")

    def display(_, update):
        if isinstance(update, Patches):
            stream.feed(update.render_segments(console))

    monkeypatch.setattr(user.app, "_display", display)
    user.app.main.repaint()
    return terminal


async def test_the_repaints_add_up_to_the_whole_screen(app, monkeypatch):
    async with app(size=SIZE) as user:
        terminal = attach_terminal(user, monkeypatch)

        async def terminal_shows(*texts, without=()):
            await user.sees(*texts, without=without)
            await eventually(lambda: terminal.display == user.screen.splitlines(), seconds=15)

        task = await user.send("契約 work")
        with_every_outcome(task)
        task.write("Some **text** 契約\n\n" * 20)
        await terminal_shows("Some text", "slow_tool")
        await user.press("ctrl+g", "s")
        task.write("Behind the dialog")
        await terminal_shows("Stop Task 1?")
        task.write("\n\nMore" * 30)
        await terminal_shows("More", without=["Some text"])
        await user.press("escape", "Y")
        await terminal_shows("for its clipboard", without=["Stop Task 1?"])
        await user.press("f1")
        await terminal_shows("Help: Pane")
        await user.press("ctrl+q")
        task.write("\n\nBehind two")
        await terminal_shows("Quit?")
        await user.press("escape", "escape")
        await terminal_shows("Behind two", without=["Help: Pane"])
        dark = terminal.buffer[SIZE[1] // 2][SIZE[0] // 2].bg
        await user.command("Switch between")
        await eventually(lambda: dark not in {cell.bg for row in terminal.buffer.values() for cell in row.values()})
        await user.press("+")
        await terminal_shows(without=["─ Executors"])


async def test_a_delta_repaints_only_its_own_answer(app, monkeypatch):
    async with app(size=SIZE) as user:
        first, second = await user.send("One"), await user.send("Two")
        first.write("first")
        second.write("second")
        terminal = attach_terminal(user, monkeypatch)
        await eventually(lambda: "first" in (text := "".join(terminal.display)) and text.count("preview") == 2)
        await user.settles()
        await eventually(lambda: terminal.display == user.screen.splitlines())
        rendered = set()
        for kind in (TextView, TaskList):

            def counting(widget, crop, original=kind.render_lines):
                rendered.add(widget)
                return original(widget, crop)

            monkeypatch.setattr(kind, "render_lines", counting)
        second.write(" more")
        await eventually(lambda: "second more" in "".join(terminal.display))
        assert rendered == {user.app.main.stage.deck.panes[second.task_id].answer}


async def test_every_pane_goes_on_streaming_behind_a_dialog(app):
    async with app(size=SIZE) as user:
        tasks = [await user.send("One"), await user.send("Two")]
        await user.press("ctrl+g", "s")
        await user.sees("A Stop is a request")
        for task, word in zip(tasks, ("left", "right"), strict=True):
            task.write(word)
        await user.sees("left", "right")


def record_paints(user, monkeypatch):
    """Return a list that gains, for each repaint, the rows that it touches."""
    paints = []

    def display(_, update):
        if isinstance(update, Patches):
            paints.append({y for y, _, _ in update.patches})

    monkeypatch.setattr(user.app, "_display", display)
    return paints


async def test_a_frame_with_no_news_paints_nothing_and_a_character_one_row(app, monkeypatch):
    async with app(size=SIZE) as user:
        task = await user.send("One")
        with_every_outcome(task)
        task.write("first")
        await user.press("a")
        await user.sees("first", "slow_tool")
        await user.settles()
        paints = record_paints(user, monkeypatch)

        await user.settles()
        assert paints == []

        await user.press("b")
        await user.settles()
        assert set().union(*paints) == {user.app.main.composer.content_region.y}


async def test_a_border_label_is_painted_only_when_it_changes(app, monkeypatch):
    async with app(size=SIZE) as user:
        task = await user.send("One")
        task.write("first")
        await user.sees("first")
        await user.settles()
        terminal, row = attach_terminal(user, monkeypatch), user.app.main.stage.deck.current.region.bottom - 1
        await user.settles()

        async def label(text):
            monkeypatch.setattr("duale_tui.ui.panes.wording.footing", lambda *_, **__: Content(text))
            await user.settles()

        await label("one label")
        assert "one label" in terminal.display[row]
        paints = record_paints(user, monkeypatch)
        await label("one label")
        assert paints == []
        await label("another")
        assert sum(row in rows for rows in paints) == 1


async def test_a_dialog_is_painted_whole_once_and_so_is_the_screen_after_it(app, monkeypatch):
    async with app(size=SIZE) as user:
        await user.send("One")
        await user.press("ctrl+g")
        await user.settles()
        paints = record_paints(user, monkeypatch)

        for whole_paints, key in enumerate(["s", "escape"], 1):
            await user.press(key)
            await user.settles()
            assert [len(rows) for rows in paints].count(SIZE[1]) == whole_paints


async def test_a_resize_paints_an_answer_once(app, monkeypatch):
    async with app(size=SIZE) as user:
        task = await user.send("One")
        task.complete("The words of the answer")
        await user.sees("Completed", "The words")
        await user.settles()
        row = next(y for y, text in enumerate(user.screen.splitlines()) if "The words" in text)
        paints = record_paints(user, monkeypatch)
        await user.pilot.resize_terminal(SIZE[0] + 4, SIZE[1])
        await eventually(lambda: paints)
        await user.settles()
        assert sum(row in rows for rows in paints) == 1


async def test_resizes_that_end_where_they_began_repaint_everything(app, monkeypatch):
    async with app(size=SIZE) as user:
        await user.settles()
        paints = record_paints(user, monkeypatch)
        for size in (Size(100, 30), Size(*SIZE)):
            user.app.post_message(events.Resize(size, size))
        await eventually(lambda: SIZE[1] in map(len, paints))


async def test_a_layout_that_changes_in_the_middle_of_a_repaint_does_not_break_it(app, monkeypatch):
    async with app(size=SIZE) as user:
        main = user.app.main
        compositor, render_lines = main._compositor, main.header.render_lines

        def render_and_lose_the_footer(crop):
            compositor._visible_widgets = {
                w: at for w, at in compositor.visible_widgets.items() if w is not main.footer
            }
            return render_lines(crop)

        monkeypatch.setattr(main.header, "render_lines", render_and_lose_the_footer)
        patches = compositor.paint([(0, 0, SIZE[0]), (SIZE[1] - 1, 0, SIZE[0])], [])
        assert [y for y, _, _ in patches] == [0, SIZE[1] - 1]
