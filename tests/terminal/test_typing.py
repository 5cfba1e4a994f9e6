"""What terminals really send when someone types, pastes or drops a file."""

from tests.terminal.terminal import ENTER, ESC, ctrl


def test_what_is_typed_arrives_and_no_input_ends_the_app(launch, gateway, scripted, submit, tmp_path):
    (tmp_path / "my notes.txt").write_text("Notes")
    terminal = launch(env=gateway.env)
    assert b"\x1b[>29u" in terminal.output

    terminal.send(f"{ESC}[32;;35831:24635:32467:21512:21516u")
    terminal.send("\udce9!")
    terminal.see("\ufffd!")
    for ctrl_t in (f"{ESC}[1077;5u", f"{ESC}[1077::116;5u"):
        terminal.send(ctrl_t)
        terminal.see("Attach a file")
        terminal.send(ESC)
        terminal.see_no("Attach a file")

    terminal.send("a\u200cb" + ctrl("e") + "one\rtwo\rthree")
    terminal.see("three")
    task_id = submit(terminal, "")
    assert [request.instruction for request in scripted.tasks.values()] == ["请总结合同\ufffd!a\u200cbone\ntwo\nthree"]

    terminal.send(ctrl("g") + "ls" + ENTER)
    terminal.see("looked like typing")
    terminal.send("but why" + ENTER)
    terminal.see("Not sent")
    assert terminal.draft == ["but why"]
    terminal.send(ctrl("u"))
    terminal.see_no("but why")
    terminal.send(ctrl("n") + f"{tmp_path}/my\\ notes.txt ")
    terminal.see("1 attachment")
    assert (list(scripted.tasks), gateway.seen("stop")) == ([task_id], [])
