"""Sources, the Library view and the viewer, on a real Library."""

import os
from contextlib import asynccontextmanager

import pytest

from duale_tui.library.grants import Grants
from duale_tui.library.library import open_library
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.events import Quotation, QuotationsChecked, SourcesInherited
from duale_tui.ui.documents.citations import cited_source, first_cited
from duale_tui.ui.documents.system_viewer import open_in_system_viewer
from duale_tui.wording import NO_SOURCES_REPORTED
from tests.clocks import eventually
from tests.ui.driving import LIVE

CLAUSES = "".join(f"## {n}. Clause {n}\n\nThe words of clause {n} are about zebra{n}.\n\n" for n in range(1, 120))


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "documents"
    (folder / "old").mkdir(parents=True)
    (folder / "lease.md").write_text(f"# Lease\n\n{CLAUSES}")
    (folder / "old" / "my [b]notes.txt").write_text("The walrus\nclause was dropped.")
    (folder / "photo.png").write_bytes(b"\x89PNG")
    return folder


@pytest.fixture
def reader(app, folder, monkeypatch):
    @asynccontextmanager
    async def open_reader(size=(130, 40), deny=()):
        async with open_library(folder, data_dir=None, grants=Grants(deny=deny)) as library, app(size=size) as user:

            async def library_of(_):
                return library

            monkeypatch.setattr(user.workspace.backends, "library", library_of)
            user.library = library
            yield user

    return open_reader


async def passage(library, word):
    await library.refresh()
    return (await library.search(word))[0].source


async def answered(user, answer, *sources, inherited=(), quotations=(), caveat=""):
    task = await user.send("Ask")
    task.emit(SourcesInherited(sources=inherited))
    task.executor("main", "Main work")
    task.call("c", "library_search")
    task.end("c", sources=sources)
    task.emit(QuotationsChecked(quotations=quotations, caveat=caveat))
    task.complete(answer)
    await user.sees("Reply to 1")
    return user.workspace.tasks.state(task.task_id)


def highlighted(user):
    return [row.partition("┃▌")[2].strip(" ▐┃") for row in user.screen.splitlines() if "┃▌" in row]


async def test_one_key_from_the_composer_opens_the_cited_clause_highlighted_and_searchable(reader):
    async with reader(size=(80, 24)) as user:
        first, cited = await passage(user.library, "zebra7"), await passage(user.library, "zebra90")
        await answered(user, "See lease.md, section 90.", first, cited)
        await user.press("ctrl+s")
        await user.sees("zebra90", "90. Clause 90 ·")
        assert highlighted(user) == ["90. Clause 90", "", "The words of clause 90 are about zebra90."]
        await user.press("[")
        await user.sees("zebra7.")
        await user.press("/", *"ABOUT  zebra11")
        await user.sees("match 1 of 11", "zebra11.")
        await user.press("enter", "N")
        await user.sees("match 11 of 11", "zebra119.")
        await user.press("p")
        await user.sees("zebra7.")
        await user.press("escape", "escape")
        assert user.app.screen is user.app.main


async def test_the_list_marks_each_quotation_and_never_calls_the_answer_verified(reader):
    async with reader() as user:
        own, earlier = await passage(user.library, "zebra7"), await passage(user.library, "walrus")
        document = await user.library.read("lease.md")
        words = document.source(*document.find("about zebra7"))
        quotations = (Quotation(text="about zebra7", source=words), Quotation(text="[red]made up"))
        earlier = earlier.model_copy(update={"recognised": True})
        answer = "Elsewhere “[red]made up”, but “about zebra7”. Also my [b]notes.txt."
        caveat = "1 file could not be read."
        state = await answered(user, answer, own, inherited=(earlier,), quotations=quotations, caveat=caveat)
        assert first_cited(state) == cited_source(state, answer, answer.index("zebra")) == words
        assert (cited_source(state, answer, answer.index("notes")), cited_source(state, answer, 2)) == (earlier, None)

        await user.press("ctrl+g", "o")
        await user.sees("1 of 2 found", "found in lease.md, ", "not found in the Library", "“[red]made up”", caveat)
        await user.sees("Retrieved by earlier work", "old/my [b]notes.txt", "│▌ The words of clause 7")
        await user.sees("2 sources", "Recognised from a scan", without=["1 source", "1 passage"])
        assert "verified" not in user.screen.lower()
        await user.press("down")
        await user.sees("These words were not found")
        await user.press("G", "enter")
        await user.sees("┃▌ clause was dropped.")


async def test_a_file_that_has_changed_or_gone_or_is_now_refused_says_so(reader, folder):
    async with open_library(folder, data_dir=None) as library:
        sources = [await passage(library, word) for word in ("zebra50", "zebra60", "walrus")]
    lease = folder / "lease.md"
    lease.write_text("A new preamble.\n\n" + lease.read_text().replace("clause 60 are about", "it were"))
    gone = sources[0].model_copy(update={"document": "gone.md", "file": str(folder / "gone.md")})
    async with reader(size=(100, 30), deny=("old",)) as user:
        await answered(user, "Done.", *sources, gone)
        await user.press("ctrl+g", "O")
        await user.sees("This file has changed", "▌ The words of clause 50")
        await user.press("]")
        await user.sees("This file has changed", "The passage was not found")
        assert highlighted(user) == []
        await user.press("]")
        await user.sees("Grants do not allow", without=["walrus"])
        await user.press("]")
        await user.sees("gone.md is no longer there")


async def test_a_click_on_a_citation_opens_its_passage(reader):
    async with reader() as user:
        first, cited = await passage(user.library, "zebra7"), await passage(user.library, "zebra90")
        await answered(user, "So it says.\n\nSource: `lease.md` › Lease › 90. Clause 90", first, cited)
        await user.click("ase.md")
        await user.sees("┃▌ The words of clause 90")


async def test_a_live_task_says_that_its_wire_reports_no_sources(app):
    async with app(origin=LIVE) as user:
        await user.send("Ask")
        await user.press("ctrl+s")
        await user.sees(NO_SOURCES_REPORTED)


async def test_the_library_is_browsed_searched_and_read_with_no_task_and_names_what_it_skipped(reader):
    async with reader() as user:
        await user.press("ctrl+b")
        await user.sees("2 documents", "1 skipped", "photo.png", "not in a format", "The words of clause 1 ")
        await user.press(*"walr")
        await user.sees("Passages", "│▌ The walrus", without=["photo.png"])
        await user.press("ctrl+u", "ctrl+s")
        await user.sees("Skipped: it is not in a format", without=["lease.md"])
        await user.press("ctrl+s", *"notes")
        await user.sees("Names", "clause was dropped")
        await user.press("ctrl+n")
        await eventually(lambda: user.draft == '@"old/my [b]notes.txt" ')
        assert user.backend.requests == []


async def test_text_selected_in_a_document_is_the_documents_own(reader):
    async with reader() as user:
        await user.press("ctrl+b")
        await user.select("words of clause 2 are")
        assert user.app.screen.get_selected_text() == "words of clause 2 are"


async def test_an_at_sign_completes_a_documents_name_and_an_address_does_not(reader):
    async with reader() as user:
        await user.press(*"Is @")
        await user.sees("2 in the Library")
        await user.press("down", "tab", *"in @LEA")
        await user.sees("1 in the Library")
        await user.press("enter", *"or @l", "escape", *"e? me@lease")
        await user.sees(without=["in the Library ─"])
        assert user.draft == 'Is @"old/my [b]notes.txt" in @lease.md or @le? me@lease'
        assert (user.app.focused, user.backend.requests) == (user.app.main.composer, [])


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """The file to which a stand-in for the system's opener writes its arguments."""
    for name in ("open", "xdg-open"):
        (tmp_path / name).write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > "{tmp_path}/opened"\n')
        (tmp_path / name).chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return tmp_path / "opened"


async def test_the_system_viewer_gets_the_path_as_one_argument(tmp_path, opened):
    file = tmp_path / "-a $(b); c.pdf"
    file.write_bytes(b"%PDF-1.7")
    await open_in_system_viewer(file)
    assert opened.read_text() == f"{file.resolve()}\n"


@pytest.mark.parametrize(
    ("name", "content", "mode"),
    [
        ("a.py", "print()", 0o600),
        ("a.html", "Hello", 0o600),
        ("a.xlsm", "PK\x03\x04", 0o600),
        ("README", "Hello", 0o600),
        ("a.pdf", "#!/bin/sh", 0o600),
        ("a.txt", "[Desktop Entry]", 0o600),
        ("a.txt", "Hello", 0o700),
    ],
)
async def test_a_file_that_the_system_might_run_is_not_opened_under_any_name(tmp_path, opened, name, content, mode):
    (tmp_path / name).write_text(content)
    (tmp_path / name).chmod(mode)
    (tmp_path / "link.txt").symlink_to(name)
    for path in (tmp_path / name, tmp_path / "link.txt"):
        with pytest.raises(UsageError, match="might run code"):
            await open_in_system_viewer(path)
    assert not opened.exists()
