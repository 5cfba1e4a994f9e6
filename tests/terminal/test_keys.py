"""Keys as terminals really send them. Starting the app is the costly part, so each test covers several cases."""

from tests.scripted import completed, deltas
from tests.terminal.records import outcomes
from tests.terminal.terminal import ENTER, ESC, F2, ctrl

IN_A_PANE = "b Branch"


def test_pasted_lines_and_ctrl_j_make_one_instruction_and_one_ctrl_c_does_not_quit(launch, gateway, scripted, submit):
    terminal = launch(env=gateway.env)
    terminal.send(f"{ESC}[200~a\r\nb\r\nc{ESC}[201~")
    terminal.until(lambda: terminal.draft == ["a", "b", "c"])
    terminal.send(ctrl("j") + "d")
    terminal.until(lambda: terminal.draft == ["a", "b", "c", "d"])
    task_id = submit(terminal, "")
    assert [request.instruction for request in scripted.tasks.values()] == ["a\nb\nc\nd"]

    terminal.send(ctrl("c"))
    terminal.see("Nothing was stopped")
    scripted.emit(task_id, completed("Still here."))
    terminal.see("Still here.")
    assert not gateway.seen("stop")

    terminal.send(ctrl("q"))
    assert terminal.exit_status() == 0
    assert terminal.left_changed == []


def test_keys_that_miss_their_mark_stop_send_and_forget_nothing(launch, gateway, scripted, submit):
    terminal = launch(env=gateway.env)
    task_id = submit(terminal, "Count the stock")

    def type_into_the_pane(draft):
        terminal.send(ctrl("g"))
        terminal.see(IN_A_PANE)
        terminal.send("sounds good" + ENTER)
        # Keys take effect in order, so once this shows, the sentence has done all that it will.
        terminal.send(ctrl("n") + ctrl("u") + draft)
        terminal.until(lambda: terminal.draft == [draft])

    type_into_the_pane("one")
    scripted.emit(task_id, completed("Forty boxes."))
    terminal.see("Completed", "Forty boxes.")
    type_into_the_pane("two")

    # Through tmux, Esc and a quick 1 arrive as one key. It may be typed, but ctrl+g works all the same.
    terminal.send(ESC + "1")
    terminal.send(ctrl("g") + "1")
    terminal.see(IN_A_PANE, "┏━ 1 Count the stock", "Forty boxes.")
    assert terminal.draft[0].startswith("two")
    assert list(scripted.tasks) == [task_id]
    assert not gateway.seen("stop")


def test_the_editor_has_the_terminal_to_itself_while_a_task_streams(launch, gateway, scripted, submit, tmp_path):
    editor = tmp_path / "editor"
    editor.write_text(
        '#!/bin/sh\nprintf "<editing %s>" "$(cat "$1")"\nread -r line\necho "$line" > "$1"\nprintf "</>"\n'
    )
    editor.chmod(0o700)
    terminal = launch(env=gateway.env | {"EDITOR": str(editor)})
    task_id = submit(terminal, "Count the stock")
    scripted.emit(task_id, *deltas("Before. "))
    terminal.see("Before.")

    terminal.send("rough" + F2)
    terminal.until(lambda: b"<editing rough>" in terminal.output)
    assert terminal.left_changed == []
    scripted.emit(task_id, *deltas("During. ", start=1), completed("Before. During. After."))
    terminal.until(lambda: outcomes(tmp_path / "data") == ["completed"])
    terminal.send("polished" + ENTER)

    terminal.see("Before. During. After.", "Completed", "f1 Help")
    terminal.until(lambda: terminal.draft == ["polished"])
    assert b"<editing rough>polished\r\n</>" in terminal.output


def test_a_key_takes_over_the_demo_which_leaves_the_users_setup_alone(launch, gateway, tmp_path):
    config, scratch = tmp_path / "config.toml", tmp_path / "scratch"
    config.write_text('tools = "missing.py"\nlibrary = "missing"\n[keys]\nquit = "f9"\n[mcp.gone]\ncommand = "false"\n')
    scratch.mkdir()
    env = gateway.env | {"DUALE_TUI_CONFIG": str(config), "TMPDIR": str(scratch)}
    terminal = launch("demo", "--pace", "0.5", env=env, size=(80, 24))
    terminal.see("mock", "Running", "any key takes over")

    terminal.send(ctrl("q"))
    terminal.see("You have the keyboard")
    terminal.see_no("any key takes over")
    assert "Quit?" not in terminal.text
    terminal.send(ctrl("q"))
    terminal.see("Quit?")
    terminal.send(ENTER)

    assert terminal.exit_status() == 0
    assert not gateway.seen("token")
    assert not list(scratch.iterdir())
    assert not (tmp_path / "data").exists()
