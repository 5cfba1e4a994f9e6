"""A table follows its folder as files come, change, move and go."""

import json
import shutil
from pathlib import Path

from tests.harness.chat.server import saying
from tests.tables.documents import LAW, TYPED, by_name, contracts, task_count, write


def test_a_renamed_file_keeps_its_row(cli, data_dir):
    contracts()
    cli(*TYPED)
    Path("docs/a.md").rename("docs/z.md")
    ran = cli(*TYPED)
    assert ([*by_name(ran)], by_name(ran)["z.md"][0], task_count(data_dir)) == (["b.md", "c.md", "z.md"], "30", 6)
    assert ("1 renamed" in ran.err, cli("list", "--tables", "--json").lines[0]["cells"]) == (True, 6)


def test_a_moved_folder_keeps_its_table_and_a_copy_gets_another(cli, data_dir):
    contracts()
    first = cli(*TYPED)
    Path("docs").rename("moved")
    ran = cli(*TYPED[:-1], "moved")
    assert (ran.out, "Table docs:" in ran.err, task_count(data_dir)) == (first.out, True, 6)
    shutil.copytree("moved", "copy")
    assert "Table copy:" in cli(*TYPED[:-1], "copy").err


def test_a_repeat_says_which_files_and_which_answers_changed(cli):
    contracts()
    cli(*TYPED)
    write(a=Path("docs/a.md").read_text().replace("Thirty (30)", "Ten (10)"), d="New.")
    Path("docs/c.md").unlink()
    said = cli(*TYPED).err.splitlines()
    assert "Since its last run: 1 new, 1 changed, 1 gone." in said
    assert [line for line in said if "changed from" in line] == ["a.md, Notice: changed from “30” to “10”"]


def test_a_file_that_comes_back_has_its_answers(cli, data_dir):
    contracts()
    first = cli(*TYPED)
    Path("docs/a.md").rename("aside.md")
    cli(*TYPED)
    Path("aside.md").rename("docs/a.md")
    assert (cli(*TYPED).out, task_count(data_dir)) == (first.out, 6)


def test_a_folder_is_one_row_read_with_its_amendments(cli, go_local, data_dir):
    server = go_local(saying('Now "Irish law governs instead".'))
    write(acme__deal="French law governs it.", acme__later__change="Irish law governs instead.", loose="Other text.")
    command = "table", LAW, "--each", "docs", "--rows", "folders"
    acme, loose = sorted(cli(*command, "--json").lines, key=lambda cell: cell["document"])
    assert (acme["document"], loose["document"], acme["doubts"]) == ("acme", "loose.md", [])
    assert acme["quotations"][0]["place"].startswith("change.md")
    assert any("French law" in sent and "Irish law" in sent for sent in map(json.dumps, server.requests))
    Path("docs/acme/scan.pdf").write_bytes(b"%PDF-1.7 no more")
    assert "part of its file could not be read (scan.pdf: " in by_name(cli(*command))["acme"][-1]
    assert (cli(*command).status, task_count(data_dir)) == (0, 3)


def test_a_row_whose_file_is_gone_is_announced_once_and_stays_in_the_output_if_it_was_reviewed(cli):
    contracts()
    cli(*TYPED, "--output", "out.csv")
    Path("back.csv").write_text(Path("out.csv").read_text().replace("a.md,30,", "a.md,45,"))
    assert cli("review", "docs", "back.csv").status == 0
    Path("docs/a.md").unlink()
    Path("docs/b.md").unlink()
    first, second = cli(*TYPED), cli(*TYPED)
    assert ("2 gone" in first.err, "2 gone" in second.err, second.status) == (True, False, 0)
    assert ([*by_name(second)], by_name(second)["a.md"][0]) == (["a.md", "c.md"], "45")
    assert "its file is gone" in by_name(second)["a.md"][-1]
