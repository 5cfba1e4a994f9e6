import os

import pytest

from duale_tui.live import libraries, uploads
from duale_tui.live.session import WireRequest
from duale_tui.sdk.errors import RefusedError, UsageError
from duale_tui.sdk.libraries import RemoteDocument
from duale_tui.sdk.problems import Problem
from tests.documents.readers.files import word_document
from tests.gateway.faults import ProblemReply
from tests.library.files import PRIVATE_KEY, write


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "docs" / "2024").mkdir(parents=True)
    for name in ("terms.md", "2024/terms.md", "prices.md"):
        (tmp_path / "docs" / name).write_text(f"The text of {name}")
    return tmp_path / "docs"


async def add(live, *sources, name="contracts"):
    """Return how each file ended."""
    last = {}
    await live.libraries.add(name, sources, lambda progress: last.update({progress.name: progress}))
    return last


def steps(last):
    return {name: progress.step for name, progress in last.items()}


async def stored(live):
    documents = await live.libraries.documents(await live.libraries.find("contracts"))
    return [(document.filename, document.status) for document in documents]


async def test_a_folder_is_uploaded_and_then_only_what_changed(live, gateway, folder, monkeypatch):
    monkeypatch.setattr(libraries, "PAGE_SIZE", 2)
    assert set(steps(await add(live, folder)).values()) == {"Added"}
    (folder / "prices.md").write_text("Higher prices")
    os.utime(folder / "terms.md")
    again = steps(await add(live, folder))
    assert again == {"prices.md": "Replaced", "terms.md": "Unchanged", "2024/terms.md": "Unchanged"}
    assert len(gateway.seen("upload")) == 4
    assert await stored(live) == [("2024/terms.md", "ready"), ("prices.md", "ready"), ("terms.md", "ready")]


async def test_several_files_are_on_their_way_at_once(live, folder):
    seen = []
    await live.libraries.add("contracts", [folder], seen.append)
    first_done = next(index for index, progress in enumerate(seen) if progress.is_final)
    assert len({progress.name for progress in seen[:first_done] if progress.step == "Uploading"}) > 1


async def test_a_namesake_from_elsewhere_is_never_replaced(live, folder):
    await add(live, folder / "terms.md")
    second = (await add(live, folder / "2024" / "terms.md"))["terms.md"]
    assert (second.step, "It was kept" in second.note) == ("Added", True)
    assert await stored(live) == [("terms.md", "ready")] * 2


async def test_the_earlier_version_stays_if_the_new_one_fails_or_it_may_not_be_deleted(live, gateway, folder):
    await add(live, file := folder / "terms.md")
    file.write_text("Second")
    gateway.faults.ingestion_failure = {}
    assert steps(await add(live, file)) == {"terms.md": "Failed"}
    assert await stored(live) == [("terms.md", "ready"), ("terms.md", "failed")]
    gateway.faults.ingestion_failure = None
    gateway.faults.forbid("delete_document")
    assert "library:delete" in (await add(live, file))["terms.md"].note
    gateway.faults.lift()
    await add(live, file)
    assert await stored(live) == [("terms.md", "ready")]


@pytest.mark.parametrize(("code", "uploaded"), [("ENCRYPTED_DOCUMENT", 1), ("EXPIRED_UPLOAD", 2)])
async def test_a_failed_file_is_uploaded_again_only_if_that_could_help(live, gateway, folder, code, uploaded):
    gateway.faults.ingestion_failure = ProblemReply(422, code).body
    for _ in range(2):
        assert (await add(live, folder / "terms.md"))["terms.md"].note.startswith(code)
    assert len(gateway.seen("upload")) == uploaded


def test_each_ingestion_failure_has_its_own_next_step():
    codes = """EXPIRED_UPLOAD HASH_MISMATCH SIZE_MISMATCH DOCUMENT_PROCESSING_FAILED FORMAT_UNSUPPORTED CORRUPT_DOCUMENT
        DOCUMENT_TOO_LARGE ENCRYPTED_DOCUMENT EXTRACTION_FAILED PROCESSING_TIMEOUT MALWARE_DETECTED LIBRARY_DELETED
        LIBRARY_ACCESS_REVOKED ADDED_LATER"""
    problems = [Problem(**ProblemReply(422, code).body, advice="From the wire") for code in codes.split()]
    documents = [RemoteDocument(document_id="a", status="failed", failure=problem) for problem in problems]
    assert len({uploads.with_next_step(document).failure.next_step for document in documents}) == 14


async def test_hidden_files_are_left_out_and_links_and_empty_files_are_named(live, folder, tmp_path):
    for name in (".env", "~$terms.docx", "../secret.md"):
        (folder / name).write_text("Private")
    (folder / "link.md").symlink_to(tmp_path / "secret.md")
    (folder / "empty.md").touch()
    os.mkfifo(folder / "pipe")
    ended = steps(await add(live, folder))
    assert [name for name, step in ended.items() if step != "Added"] == ["empty.md", "link.md", "pipe"]
    assert len(await stored(live)) == 3


async def test_no_key_is_uploaded_from_a_folder_by_name_or_as_an_attachment(live, gateway, tmp_path):
    keys = write(tmp_path / "keys", {"prod.env": "TOKEN=1", "notes.txt": PRIVATE_KEY})
    for source in (keys, keys / "notes.txt"):
        assert set(steps(await add(live, source)).values()) == {"Skipped"}
    with pytest.raises(UsageError, match="private key"):
        await live.libraries.attach("a-task-with-a-key", keys / "notes.txt", print)
    assert gateway.seen("upload") == []


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("late.log", "x" * 2_999_990 + PRIVATE_KEY),
        ("wide.dat", ("x" * 10**6 + PRIVATE_KEY).encode("utf-16")),
        ("packed.docx", word_document("Runbook", {"Access": PRIVATE_KEY})),
    ],
    ids=["late", "wide", "packed"],
)
async def test_a_key_is_found_anywhere_in_a_file(live, gateway, tmp_path, name, content):
    file = write(tmp_path / "keys", {name: content}) / name
    assert (await add(live, file))[name].note == "It holds a private key."
    with pytest.raises(UsageError, match="private key"):
        await live.libraries.attach("a-task-with-a-key", file, print)
    assert gateway.seen("upload") == []


async def test_a_refused_permission_ends_the_upload_and_is_named(live, gateway, folder):
    gateway.faults.forbid("upload")
    with pytest.raises(RefusedError, match="library:upload"):
        await add(live, folder)


async def test_bad_input_makes_no_library(live, folder):
    for sources, name, cause in [
        ([folder / "gone"], "contracts", "no such file"),
        ([folder, folder / "2024"], "contracts", "would both be terms.md"),
        ([folder], "a*", "without {, } or *"),
    ]:
        with pytest.raises(UsageError, match=cause):
            await add(live, *sources, name=name)
    assert await live.libraries.libraries() == []


async def test_a_path_that_two_libraries_share_needs_an_id(live, folder):
    first = await live.libraries.add("contracts", [folder / "terms.md"], print)
    second = await live.libraries.add("other", [folder / "terms.md"], print)
    path = f"/v1/hpke/tenants/tenant-a/{second.id}"
    await live._session.send(WireRequest("PATCH", path, "library:write", {"path": "contracts"}, "/libraries/v1/hpke"))
    with pytest.raises(UsageError, match=first.id):
        await live.libraries.find("contracts")
    assert (await live.libraries.find(second.id)).path == "contracts"


async def test_a_deletion_whose_reply_was_lost_is_no_error(live, gateway, folder):
    library = await live.libraries.add("contracts", [folder / "terms.md"], print)
    gateway.faults.may_delete_libraries = True
    gateway.faults.lose_reply("delete_library")
    await live.libraries.delete(library)
    assert await live.libraries.libraries() == []
