import asyncio
import hashlib
import shutil
import time

import pytest

from duale_tui.documents.readers import Reader, ReadOptions, UnreadableError
from duale_tui.documents.reading import open_store_reader
from duale_tui.documents.store import digest_of, open_store
from duale_tui.library import index, indexer
from duale_tui.library.indexer import erase_deleted
from duale_tui.library.library import open_library
from duale_tui.workspace.drafts import Draft
from tests.clocks import eventually
from tests.library.files import PRIVATE_KEY, files_with, found, write
from tests.storage.format_2 import FIXTURE, copy_data_folder, session_on

LAW = "# Law\n\nThe law of Zanzibar governs."


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def law(tmp_path):
    return write(tmp_path / "docs", {"law.md": LAW}) / "law.md"


@pytest.fixture
def reads(monkeypatch):
    paths, read = [], Reader.read

    async def recorded(self, path, on_progress=None):
        paths.append(path)
        return await read(self, path, on_progress)

    monkeypatch.setattr(Reader, "read", recorded)
    return paths


async def test_one_copy_serves_every_holder_and_goes_with_the_last(data, law):
    async with open_store(data) as one, open_store(data) as other:
        first, second = await asyncio.gather(one.add("a", "law.md", law), other.add("b", "zanzibar.md", law))
        assert (first.path, first.digest) == (second.path, hashlib.sha256(LAW.encode()).hexdigest())
        await other.release(["a"])
        assert files_with(data, "governs") == [first.path]
        await one.release(["b"])
        assert files_with(data, "zanzibar") == []


async def test_a_copy_is_there_for_a_holder_that_came_as_the_last_one_went(data, law):
    async with open_store(data) as one, open_store(data) as other:
        await one.add("0", "law.md", law)
        for number in range(20):
            _, stored = await asyncio.gather(one.release([str(number)]), other.add(str(number + 1), "law.md", law))
            assert stored.path.read_text() == LAW


async def test_the_digest_is_that_of_the_copy_though_the_file_changes_meanwhile(data, law, monkeypatch):
    def digest_then_change(file):
        digest = digest_of(file)
        file.write_text("Edited.")
        return digest

    monkeypatch.setattr("duale_tui.documents.store.digest_of", digest_then_change)
    async with open_store(data) as store:
        stored = await store.add("a", "law.md", law)
    assert (stored.name, stored.digest) == ("law.md", hashlib.sha256(stored.path.read_bytes()).hexdigest())


async def test_a_held_document_is_read_once_by_all_who_ask_until_the_options_change(data, law, reads):
    for options, expected in [(ReadOptions(), 1), (ReadOptions(), 1), (ReadOptions("cp1251"), 2)]:
        async with open_store(data) as store, open_store_reader(store, options) as reader:
            copy = (await store.add("a", "law.md", law)).path
            first, last = await asyncio.gather(reader.read("first.md", law), reader.read("last.md", copy))
        assert (first.name, last.source(0, 5).document, last.text, len(reads)) == ("first.md", "last.md", LAW, expected)


async def test_passages_are_cut_once_though_a_file_and_its_copy_are_asked_for_in_turn(data, law):
    async with open_store(data) as store, open_store_reader(store, ReadOptions()) as reader:
        copy = (await store.add("a", "law.md", law)).path
        first, _, again = [await reader.read("law.md", file) for file in (copy, law, copy)]
    assert first.passages is again.passages


async def test_text_that_nobody_holds_is_not_stored(data, law):
    async with open_store(data) as store, open_store_reader(store, ReadOptions()) as reader:
        await reader.read("law.md", law)
    assert files_with(data, "zanzibar") == []


async def test_a_private_key_is_refused_wherever_it_stands_and_its_text_is_not_kept(data, tmp_path):
    write(tmp_path, {"long.txt": "Notes.\n" * 200_000 + PRIVATE_KEY})
    async with open_store(data) as store, open_store_reader(store, ReadOptions()) as reader:
        with pytest.raises(UnreadableError, match="private key"):
            await reader.read("long.txt", tmp_path / "long.txt", holder="library")
    assert files_with(data, "NotARealKey") == []


@pytest.mark.parametrize("change", [lambda file: file.unlink(), lambda file: file.write_text("Other words.")])
async def test_what_is_deleted_from_a_library_is_gone_after_its_next_pass(data, law, change):
    write(law.parent, {f"{number}.md": f"Filler {number}." for number in range(30)})
    async with open_library(law.parent, data_dir=data) as library:
        assert await found(library, "zanzibar") == [("law.md", "")]
        change(law)
        await library.refresh()
    assert files_with(data, "zanzibar") == []


async def test_a_large_index_is_rewritten_a_day_after_an_edit_by_any_session(data, law, monkeypatch):
    monkeypatch.setattr(index, "MAX_QUICKLY_SCRUBBED", 0)
    async with open_library(law.parent, data_dir=data) as library:
        await library.refresh()
        law.write_text("Other words.")
        await library.refresh()
    await erase_deleted(data)
    assert files_with(data, "Zanzibar governs") == []
    assert [file.parent.name for file in files_with(data, "zanzibar")] == ["libraries"]
    tomorrow = time.time() + 86_401
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    await erase_deleted(data)
    assert files_with(data, "zanzibar") == []


async def test_a_large_index_is_rewritten_after_an_edit_once_it_is_idle(data, law, monkeypatch):
    monkeypatch.setattr(index, "MAX_QUICKLY_SCRUBBED", 0)
    monkeypatch.setattr(indexer, "IDLE_SECONDS", 0.01)
    async with open_library(law.parent, data_dir=data) as library:
        await library.refresh()
        law.write_text("Other words.")
        await library.refresh()
        await eventually(lambda: not files_with(data, "zanzibar"))


@pytest.mark.parametrize("delete", [lambda file: file.unlink(), lambda file: shutil.rmtree(file.parent)])
async def test_what_is_deleted_from_a_library_that_is_not_opened_again_is_gone_after_any_session(data, law, delete):
    async with open_library(law.parent, data_dir=data) as library:
        await library.refresh()
    async with session_on(data):
        pass
    assert files_with(data, "zanzibar")
    delete(law)
    async with session_on(data):
        pass
    assert files_with(data, "zanzibar", "law.md") == []


async def test_a_forgotten_task_takes_its_copy_though_a_library_has_the_same_file(data, law):
    async with open_library(law.parent, data_dir=data) as library, open_store(data) as store:
        await library.refresh()
        copy = (await store.add("a", "law.md", law)).path
        await store.release(["a"])
        assert not copy.exists()
        assert await found(library, "zanzibar") == [("law.md", "")]


async def test_the_attachments_of_format_2_move_into_the_store_and_their_sources_open(tmp_path):
    data, before = copy_data_folder(tmp_path), sorted((FIXTURE / "data").glob("attachments/*/*"))
    async with session_on(data) as workspace:
        await workspace.wait(await workspace.start(Draft("Anything")))
        source = next(each for each in (await workspace.tasks.load("question-1")).sources if "memo" in each.document)
        opened = await (await workspace.backends.library(workspace.home)).open_source(source)
    assert "4,000" in opened.document.text
    async with open_store(data) as store:
        for file in before:
            assert (await store.files_of(file.parent.name))[file.name].path.read_bytes() == file.read_bytes()
    assert len([*data.glob("documents/*/document*")]) == len({file.read_bytes() for file in before}) < len(before)
    assert not (data / "attachments").exists()
    assert files_with(data / "libraries", "acme") == []
