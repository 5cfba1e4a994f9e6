import os

import pytest

from duale_tui.harness import limits
from duale_tui.sdk.errors import RefusedError, UsageError
from duale_tui.sdk.requests import Attachment, new_task_id
from duale_tui.testing import call, delegate
from tests.harness.bench import open_bench
from tests.harness.scripted import ScriptedLibrary, tool

PNG = b"\x89PNG\r\n\x1a\n pixels"
HEIC = b"\0\0\0\x18ftypheic pixels"


async def run_with(bench, folder, instruction, files, parent=None, **fields):
    task_id, attachments = new_task_id(), []
    for name, content in files:
        (folder / name).write_bytes(content)
        attachments.append(await bench.harness.upload(task_id, folder / name, print))
        (folder / name).unlink()
    return await bench.run(instruction, parent, task_id=task_id, attachments=attachments, **fields)


def images_seen(bench, instruction):
    return [image.name for message in bench.model.turns_for(instruction)[-1].messages for image in message.images]


async def test_a_document_joins_its_tasks_library_and_its_branches_and_no_other(tmp_path):
    invocations = []
    script = {name: [call("look"), "Done."] for name in ("Parent", "Branch", "Stranger")}
    async with open_bench(script, tools=[tool("look", invocations=invocations)]) as bench:
        parent = await run_with(bench, tmp_path, "Parent", [("plan.md", b"old plan"), ("costs.csv", b"costs")])
        await run_with(bench, tmp_path, "Branch", [("plan.md", b"new plan")], parent)
        await bench.run("Stranger")
        seen = [{file.document: file.path.read_text() for file in call.attachments} for call in invocations]
    assert seen == [
        {"attachments/plan.md": "old plan", "attachments/costs.csv": "costs"},
        {"attachments/plan.md": "new plan", "attachments/costs.csv": "costs"},
        {},
    ]
    assert bench.model.turns[0].messages[0].attachments == ("attachments/plan.md", "attachments/costs.csv")


async def test_two_files_of_one_name_are_both_kept_and_a_repeated_upload_is_not(tmp_path):
    async with open_bench() as bench:
        await run_with(bench, tmp_path, "Ask", [("a.md", b"one"), ("a.md", b"two"), ("a.md", b"one")])
    assert bench.model.turns[0].messages[0].attachments == ("attachments/a.md", "attachments/a-2.md")


async def test_an_image_reaches_the_model_only_while_the_grants_allow_it(tmp_path):
    library = ScriptedLibrary()
    async with open_bench({"Parent": [delegate("Part"), "Done."]}, library=library) as bench:
        parent = await run_with(bench, tmp_path, "Parent", [("chart.PNG", PNG)])
        await bench.run("Allowed", parent)
        library.denied.add("attachments/chart.PNG")
        denied = await bench.run("Denied", parent)
    (image,) = bench.model.turns[0].messages[0].images
    assert (image.media_type, image.data) == ("image/png", PNG)
    assert [images_seen(bench, name) for name in ("Part", "Allowed", "Denied")] == [[image.name], [image.name], []]
    (notice,) = denied.state.notices
    assert image.name in notice
    assert ("note", notice) in bench.context("Denied")


async def test_only_the_latest_images_reach_the_model(tmp_path):
    photos = [(f"{number}.jpg", PNG) for number in range(limits.MAX_IMAGES + 1)]
    async with open_bench() as bench:
        with pytest.raises(RefusedError, match="at most"):
            await run_with(bench, tmp_path, "Too many", photos)
        parent = await run_with(bench, tmp_path, "Parent", photos[:-1])
        await run_with(bench, tmp_path, "Branch", photos[-1:], parent)
    assert images_seen(bench, "Branch") == [f"attachments/{name}" for name, _ in photos[1:]]


@pytest.mark.parametrize(
    ("name", "size", "fault"),
    [
        ("missing.md", None, "No such file"),
        (".", None, "not a file"),
        ("id_rsa", 1, "key or credential"),
        ("empty.md", 0, "empty"),
        ("huge.md", limits.MAX_ATTACHMENT_BYTES + 1, "50 MB"),
        ("huge.png", limits.MAX_IMAGE_BYTES + 1, "10 MB"),
    ],
)
async def test_a_file_that_cannot_be_attached_is_refused_with_the_reason(tmp_path, name, size, fault):
    if size is not None:
        (tmp_path / name).touch()
        os.truncate(tmp_path / name, size)
    async with open_bench() as bench:
        with pytest.raises(UsageError, match=fault):
            await bench.harness.upload(new_task_id(), tmp_path / name, print)


@pytest.mark.parametrize("key", ["plan.md", "../../harness.db"])
async def test_a_request_can_name_only_what_was_uploaded_for_it(tmp_path, key):
    async with open_bench(data_dir=tmp_path / "data") as bench:
        await run_with(bench, tmp_path, "Other", [("plan.md", b"plan")])
        with pytest.raises(RefusedError, match="not uploaded"):
            await bench.start("Ask", attachments=[Attachment(key=key, filename="plan.md")])


@pytest.mark.parametrize("name", ["photo.jpg", "photo", "photo.txt"])
async def test_an_image_is_judged_by_its_bytes(tmp_path, name):
    async with open_bench() as bench:
        await run_with(bench, tmp_path, "Ask", [(name, PNG)])
    (message,) = bench.model.turns[0].messages
    assert ([image.media_type for image in message.images], message.attachments) == (["image/png"], ())


@pytest.mark.parametrize("file", [("photo.jpg", HEIC), ("photo.heic", HEIC), ("scan", b"II*\0"), ("a.png", b"text")])
async def test_an_image_of_another_kind_is_refused_with_the_kinds_that_work(tmp_path, file):
    async with open_bench() as bench:
        with pytest.raises(UsageError, match="PNG, JPEG, GIF or WebP"):
            await run_with(bench, tmp_path, "Ask", [file])


async def test_a_stored_image_of_another_kind_is_withheld_from_branches(tmp_path):
    async with open_bench(data_dir=tmp_path / "data") as bench:
        parent = await run_with(bench, tmp_path, "Parent", [("photo.jpg", PNG)])
        (copy,) = tmp_path.glob("data/documents/*/*.jpg")
        copy.unlink()
        copy.write_bytes(HEIC)
        branch = await bench.run("Branch", parent)
    assert images_seen(bench, "Branch") == []
    assert "photo.jpg" in branch.state.notices[0]


async def test_a_description_reaches_the_model_and_its_branches(tmp_path):
    (tmp_path / "plan.md").write_text("plan")
    async with open_bench() as bench:
        attachment = await bench.harness.upload(task_id := new_task_id(), tmp_path / "plan.md", print)
        described = attachment.model_copy(update={"description": "The signed version"})
        await bench.run("Branch", await bench.run("Parent", task_id=task_id, attachments=[described]))
    for instruction in ("Parent", "Branch"):
        assert ("note", "The user describes attachments/plan.md as: The signed version") in bench.context(instruction)
