import errno
import sqlite3

import anyio
import pytest

from duale_tui.documents.readers import UNSUPPORTED, Document, Reader, UnreadableError
from duale_tui.harness.tools.library import INDEXING_WAIT_SECONDS, LibraryTools
from duale_tui.library import indexer
from duale_tui.library.checking import check_quotations
from duale_tui.library.grants import Grants
from duale_tui.library.library import SAMPLE, AttachedFile, open_library
from duale_tui.sdk.errors import UsageError
from duale_tui.testing import FakeClock
from tests.clocks import eventually
from tests.library.files import PRIVATE_KEY, call, found, listed, write


@pytest.fixture
def docs(tmp_path):
    return write(tmp_path / "docs", {"a.md": "# Apples\n\nApples ripen in autumn.", "sub/b.txt": "Pears ripen later."})


@pytest.fixture
def files_read(monkeypatch):
    names, read = [], Reader.read

    async def recorded(self, path, on_progress=None):
        names.append(path.name)
        return await read(self, path)

    monkeypatch.setattr(Reader, "read", recorded)
    return names


async def test_the_sample_has_four_documents():
    async with open_library(SAMPLE, data_dir=None) as library:
        assert "supplier-contract.md" in await listed(library)
        assert library.summary() == "Library: sample, 4 documents"


@pytest.mark.parametrize(("name", "cause"), [("missing", "does not exist"), ("a.md", "is not a folder")])
async def test_a_library_must_be_a_folder(docs, name, cause):
    with pytest.raises(UsageError, match=cause):
        async with open_library(docs / name, data_dir=None):
            pass


async def test_nothing_is_indexed_until_it_is_wanted(docs, tmp_path):
    async with open_library(docs, data_dir=tmp_path / "data") as library:
        await LibraryTools(library, FakeClock()).tools()
        await anyio.wait_all_tasks_blocked()
        assert library.summary() == "Library: docs"
        library.start_indexing()
        await eventually(lambda: library.summary() == "Library: docs, 2 documents")


async def test_only_what_changed_is_read_again(docs, tmp_path, files_read):
    write(docs, {"gone.md": "Plums ripen first.", "empty.txt": b" "})
    async with open_library(docs, data_dir=tmp_path / "data") as library:
        await library.check()
    files_read.clear()
    (docs / "gone.md").unlink()
    write(docs, {"a.md": "Quinces ripen last."})
    async with open_library(docs, data_dir=tmp_path / "data") as library:
        assert sorted(await found(library, "ripen")) == [("a.md", ""), ("sub/b.txt", "")]
        assert await found(library, "autumn plums") == []
        assert library.skipped == [("empty.txt", "it holds no text")]
    assert files_read == ["a.md"]


async def test_each_task_sees_the_folder_as_it_is(docs):
    async with open_library(docs, data_dir=None) as library:
        await library.check()
        write(docs, {"new.md": "Figs."})
        assert await found(library, "figs") == [("new.md", "")]


async def test_two_libraries_can_build_one_index_at_once(tmp_path):
    docs = write(tmp_path / "docs", {f"{n}.md": f"Word{n} is here." for n in range(80)})
    data = tmp_path / "data"
    async with open_library(docs, data_dir=data) as one, open_library(docs, data_dir=data) as other:
        one.start_indexing()
        other.start_indexing()
        assert await found(one, "word7") == await found(other, "word7") == [("7.md", "")]
    (index,) = data.glob("libraries/*.sqlite3")
    assert sqlite3.connect(index).execute("SELECT count(*) FROM passages").fetchone() == (80,)


async def test_hidden_files_and_the_data_folder_are_no_part_of_it(docs):
    write(docs, {".env": "SECRET=1", ".git/HEAD": "ref", "data/attachments/task/plan.md": "Private."})
    async with open_library(docs, data_dir=docs / "data") as library:
        assert await listed(library) == ["a.md", "sub/b.txt"]
        for name in (".env", "data/attachments/task/plan.md"):
            assert (await call(library, "library_read", document=name)).outcome == "failed"
        assert library.skipped == []


async def test_the_check_names_skipped_files_without_failing(docs):
    async with open_library(write(docs, {"photo.png": b"\x89PNG"}), data_dir=None) as library:
        assert [(finding.ok, finding.warning, finding.detail) for finding in await library.check()] == [
            (True, True, "docs, 2 documents, 1 skipped"),
            (True, True, f"Skipped photo.png: {UNSUPPORTED}."),
        ]


async def test_keys_are_named_and_no_tool_returns_them(docs):
    keys = {"credentials.csv": "user,key\nann,NotARealKey0", "notes.txt": PRIVATE_KEY, "k.csv": f"a\n{PRIVATE_KEY}"}
    async with open_library(write(docs, {**keys, "fees.csv": "fee\n5"}), data_dir=None) as library:
        results = [await call(library, "library_read", document=f"@{name}") for name in keys]
        assert {result.outcome for result in results} == {"failed"}
        assert await found(library, "private key ann") == []
        assert [each["table"] for each in (await call(library, "data_query")).output["tables"]] == ["fees"]
        assert {name for name, _ in library.skipped} == keys.keys()


async def test_with_no_folder_a_task_has_only_its_attachments(docs):
    attached = [AttachedFile("attachments/a.md", docs / "a.md")]
    async with open_library(None, data_dir=None) as library:
        tools = LibraryTools(library, FakeClock())
        assert (await tools.tools(), await tools.describe((), attachments_only=False)) == ([], "")
        assert await listed(library, attachments=attached) == ["attachments/a.md"]
        assert (await call(library, "library_read", attached, document="supplier-contract.md")).outcome == "blocked"
        assert [finding.ok for finding in await library.check()] == [True]


async def test_a_source_in_the_sample_opens_for_a_stored_task_that_now_has_no_library():
    async with open_library(SAMPLE, data_dir=None) as sample, open_library(None, data_dir=None) as library:
        source, *_ = (await call(sample, "library_search", query="termination")).sources
        assert (await library.open_source(source)).span == (source.start, source.end)


@pytest.mark.parametrize(("failures", "passes"), [(1, 1), (2, 2)])
async def test_a_passing_fault_of_the_reader_is_tried_again(tmp_path, monkeypatch, failures, passes):
    faults, read = [UnreadableError("its reader crashed", is_passing=True)] * failures, Reader.read

    async def unreliable(self, *arguments):
        if faults:
            raise faults.pop()
        return await read(self, *arguments)

    monkeypatch.setattr(Reader, "read", unreliable)
    docs = write(tmp_path / "docs", {"a.md": "Apples."})
    for _ in range(passes):
        async with open_library(docs, data_dir=tmp_path / "data") as library:
            names = await listed(library)
    assert names == ["a.md"]


async def test_a_file_that_is_slow_to_fail_twice_does_not_hold_up_every_task(docs, monkeypatch):
    tried = []

    async def slow_to_fail(self, path, on_progress=None):
        tried.append(path.name)
        raise UnreadableError("reading it took too long", is_passing=True)

    monkeypatch.setattr(Reader, "read", slow_to_fail)
    for module in ("documents.reading", "library.indexer"):
        monkeypatch.setattr(f"duale_tui.{module}.QUICK_FAULT_SECONDS", -1)
    async with open_library(docs, data_dir=None) as library:
        for _ in range(4):
            await library.refresh()
        assert (tried.count("a.md"), len(library.skipped)) == (2, 2)


async def test_recognised_text_is_marked_for_the_model_and_in_sources_and_quotations(docs, monkeypatch):
    async def scanned(self, path, on_progress=None):
        text = path.read_text()
        return Document(text, recognised=((0, len(text)),) if path.suffix == ".txt" else ())

    monkeypatch.setattr(Reader, "read", scanned)
    async with open_library(docs, data_dir=None) as library:
        search = await call(library, "library_search", query="ripen")
        read = await call(library, "library_read", document="sub/b.txt")
        (quotation,) = (await check_quotations(library, '"Pears ripen later"', read.sources)).quotations
    assert {each.document: each.recognised for each in search.sources} == {"a.md": False, "sub/b.txt": True}
    assert (str(search.output).count("from a scan"), "from a scan" in read.output) == (1, True)
    assert (quotation.source.recognised, quotation.is_plainly_found) == (True, False)


async def test_other_files_are_searched_while_a_scan_is_read_and_its_progress_is_shown(docs, monkeypatch):
    read = Reader.read

    async def slow_for_a_scan(self, path, on_progress=None):
        if path.suffix == ".pdf":
            on_progress(3, 40)
            await anyio.sleep_forever()
        return await read(self, path)

    monkeypatch.setattr(Reader, "read", slow_for_a_scan)
    async with open_library(write(docs, {"0.pdf": b"%PDF"}), data_dir=None) as library:
        library.start_indexing()
        await eventually(lambda: library.summary() == "Library: docs, indexing 2/3, scanned page 3/40")
        assert len(await library.search("ripen")) == 2


async def test_a_name_matches_in_any_unicode_form(tmp_path):
    write(tmp_path, {"Re\u0301siliation.txt": "Trente jours.", "\xc9t\xe9.txt": "Chaud."})
    async with open_library(tmp_path, data_dir=None) as library:
        assert "Trente" in (await call(library, "library_read", document="R\xe9siliation.txt")).output
        assert len(await found(library, "chaud", document="E\u0301te\u0301.txt")) == 1


async def test_a_denied_file_cannot_be_attached_by_its_path_a_link_or_a_copy(docs, tmp_path):
    (tmp_path / "link.txt").symlink_to(docs / "sub/b.txt")
    write(tmp_path, {"copy.md": "Pears ripen later.", "other.md": "Plums ripen later."})
    async with open_library(docs, data_dir=None, grants=Grants(deny=("sub",))) as library:
        for file in (docs / "sub/b.txt", tmp_path / "link.txt", tmp_path / "copy.md"):
            with pytest.raises(UsageError, match="Grants do not allow"):
                await library.check_attachment(file)
        await library.check_attachment(tmp_path / "other.md")


async def test_a_folder_with_too_many_files_says_so(docs, monkeypatch):
    monkeypatch.setattr(indexer, "MAX_FILES", 1)
    async with open_library(docs, data_dir=None) as library:
        assert await listed(library) == ["a.md"]
        assert "more than the limit" in library.skipped[0][1]


async def test_a_damaged_index_fails_calls_until_it_is_moved_away(docs, tmp_path):
    async with open_library(docs, data_dir=tmp_path / "data") as library:
        await library.check()
    (index,) = tmp_path.glob("data/libraries/*.sqlite3")
    index.write_bytes(b"not a database" * 100)
    async with open_library(docs, data_dir=tmp_path / "data") as library:
        result = await call(library, "library_list")
        assert (result.outcome, library.summary()) == ("failed", "Library: docs, cannot be indexed")
        assert index.name in result.output
        index.unlink()
        assert await listed(library) == ["a.md", "sub/b.txt"]


async def test_a_reader_that_cannot_start_fails_calls_until_it_can(docs, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EMFILE, "Too many open files")

    (docs / "plan.pdf").write_bytes(b"%PDF")
    async with open_library(docs, data_dir=None) as library:
        with monkeypatch.context() as patch:
            patch.setattr("subprocess.Popen", refuse)
            assert "Too many open files" in (await call(library, "library_list")).output
        assert await listed(library) == ["a.md", "sub/b.txt"]


async def test_slow_indexing_shows_progress_and_calls_answer_from_what_is_in(docs, monkeypatch):
    clock, results = FakeClock(), []

    async def stuck(self, path, on_progress=None):
        await anyio.sleep_forever()

    async def search():
        results.append(await call(library, "library_search", clock=clock, query="ripen"))

    async with open_library(docs, data_dir=None) as library, anyio.create_task_group() as tasks:
        await library.check()
        monkeypatch.setattr(Reader, "read", stuck)
        write(docs, {"slow.md": "Medlars ripen."})
        tasks.start_soon(search)
        await eventually(lambda: clock.alarms and library.summary() == "Library: docs, indexing 2/3")
        clock.jump(seconds=INDEXING_WAIT_SECONDS)
    assert len(results[0].output["matches"]) == 2
    assert "2 of 3" in results[0].output["note"]
