"""What reaches the terminal. Starting the app is the costly part, so each test covers several cases."""

from tests.scripted import completed, deltas
from tests.terminal.terminal import ESC, ctrl

BEL = "\x07"
EDGES = set("│┃╭╮╰╯┏┓┗┛")


def edges(terminal, y):
    return [x for x in range(terminal.screen.columns) if terminal.screen.buffer[y][x].data in EDGES]


def test_outside_text_acts_on_nothing_and_keeps_borders_aligned(launch, gateway, scripted, submit):
    terminal = launch(env=gateway.env)
    wide = "契約 ⚠\ufe0f 👩\u200d💻 e\u0301"
    task_id = submit(terminal, f"{ESC}[200~{wide} {ESC}]0;typed{BEL} {ESC}[2J end{ESC}[201~")

    scripted.emit(task_id, *deltas(f"{wide} first {ESC}"))
    terminal.see("first")
    scripted.emit(task_id, *deltas(f"]0;streamed{BEL} second {ESC}[", "2J \x9b2J third", start=1))
    terminal.see("first", "second", "third")
    scripted.emit(task_id, completed(f"{wide} {ESC}]52;c;eA=={BEL} {ESC}[2J fourth"))
    terminal.see("Completed", "fourth")

    for sequence in (f"{ESC}]0;", f"{ESC}]52;", f"{ESC}[2J", "\x9b"):
        assert sequence.encode() not in terminal.output
    assert (terminal.screen.title, terminal.screen.bells) == ("duale-tui", 0)

    # The pane's title, the list's row and the answer each hold the wide text. Row 12 is empty.
    wide_rows = [y for y, row in enumerate(terminal.rows) if "契約" in row]
    assert len(wide_rows) >= 3
    plain = edges(terminal, 12)
    assert len(plain) == 4
    terminal.until(lambda: all(edges(terminal, y) == plain for y in wide_rows if y < 12))


def test_shrinking_and_growing_while_streaming_reflows_and_keeps_stop_and_the_draft(launch, gateway, scripted, submit):
    terminal = launch(env=gateway.env, size=(160, 48))
    task_id = submit(terminal, "Count the stock")
    sentence = "The northern depot holds forty boxes of bearings and twelve drums of grease."
    terminal.send("my draft")
    scripted.emit(task_id, *deltas(sentence))
    terminal.see(sentence, "my draft")

    terminal.resize(40, 10)
    scripted.emit(task_id, *deltas(" Narrow.", start=1))
    terminal.see("Narrow.", "Stop", "my draft")
    terminal.until(lambda: all(edges(terminal, y) == [0, 39] for y in range(1, 9)))

    terminal.resize(160, 48)
    scripted.emit(task_id, *deltas(" Wide.", start=2))
    terminal.see(f"{sentence} Narrow. Wide.", "Stop", "─ Tasks")
    terminal.until(lambda: terminal.draft == ["my draft"])


def test_a_task_that_ends_off_screen_rings_and_changes_the_title(launch, gateway, scripted, submit):
    terminal = launch(env=gateway.env, size=(60, 24))
    first = submit(terminal, "Count the stock")
    submit(terminal, ctrl("n") + "Check the prices")
    terminal.see_no("Count the stock")
    assert terminal.screen.bells == 0

    scripted.emit(first, completed("Forty boxes."))
    terminal.until(lambda: (terminal.screen.title, terminal.screen.bells) == ("(1 unread) duale-tui", 1))

    terminal.send(ctrl("g") + "u")
    terminal.see("Forty boxes.")
    terminal.until(lambda: terminal.screen.title == "duale-tui")


def test_the_app_shows_although_standard_error_is_redirected(launch):
    terminal = launch(prelude="os.dup2(os.open(os.devnull, os.O_WRONLY), 2)")
    terminal.send("typed")
    terminal.until(lambda: terminal.draft == ["typed"])
