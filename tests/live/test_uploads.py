import os
import random

import pytest

from duale_tui.live import uploads
from duale_tui.sdk.errors import RefusedError, UsageError
from duale_tui.sdk.requests import SchemaFormat
from tests.gateway.faults import ALWAYS, ProblemReply
from tests.gateway.libraries import PART_BYTES
from tests.live.driving import start

TASK = "some-task-id"


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "plan.pdf").write_bytes(random.Random(0).randbytes(PART_BYTES * 2 + 7))
    return path


async def test_a_file_arrives_whole_in_its_tasks_library_with_progress(live, gateway, scripted, file):
    lines = []
    attachment = await live.upload(TASK, file, lines.append)
    await start(live, task_id=TASK, attachments=[attachment])
    assert scripted.files[TASK, "plan.pdf"] == file.read_bytes()
    assert gateway.seen("library")[0].body == {"path": f"agent/reviewer/task/{TASK}"}
    assert len(gateway.seen("part")) == 3
    assert lines[0] == "Uploading plan.pdf, 0%"
    assert lines[-3:] == ["Uploading plan.pdf, 100%", "Ingesting plan.pdf", "Ingesting plan.pdf, 50%"]


async def test_each_step_is_retried(live, gateway, scripted, file):
    for operation in ("library", "upload", "part", "document", "poll"):
        gateway.faults.lose_reply(operation)
    gateway.faults.bare_status("part", 503)
    await live.upload(TASK, file, print)
    assert scripted.files[TASK, "plan.pdf"] == file.read_bytes()


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (ProblemReply(422, "ENCRYPTED_DOCUMENT", "It has a password.").body, "ENCRYPTED_DOCUMENT: .*It has a password"),
        ({}, "INGESTION_FAILED: .*no reason"),
    ],
)
async def test_an_ingestion_failure_is_shown_with_the_files_name(live, gateway, file, failure, message):
    gateway.faults.ingestion_failure = failure
    with pytest.raises(RefusedError, match=message) as refused:
        await live.upload(TASK, file, print)
    assert refused.value.problem.detail.startswith("plan.pdf was not attached.")


async def test_ingestion_is_not_waited_for_for_ever(live, clock, file):
    def let_time_pass(line):
        clock.jump(hours=1 if line.startswith("Ingesting") else 0)

    with pytest.raises(RefusedError, match="after 30 minutes"):
        await live.upload(TASK, file, let_time_pass)


async def test_an_expired_part_address_is_named(live, gateway, file):
    gateway.faults.bare_status("part", 403)
    with pytest.raises(RefusedError, match="may have expired"):
        await live.upload(TASK, file, print)


async def test_a_missing_permission_is_named(live, gateway, file):
    gateway.faults.forbid("upload")
    with pytest.raises(RefusedError, match="library:upload"):
        await live.upload(TASK, file, print)


async def test_lost_replies_do_not_suggest_that_the_task_was_sent(live, gateway, file):
    gateway.faults.lose_reply("library", times=ALWAYS)
    with pytest.raises(RefusedError, match="was not attached"):
        await live.upload(TASK, file, print)


async def test_a_file_that_shrinks_meanwhile_is_refused(live, gateway, file):
    def shrink(_line):
        if gateway.seen("upload"):
            os.truncate(file, 10)

    with pytest.raises(UsageError, match="changed during the upload"):
        await live.upload(TASK, file, shrink)


@pytest.mark.parametrize(
    ("name", "cause"), [("gone", "No such file"), ("empty", "empty"), ("pipe", "not a file"), ("huge", "over 1 GiB")]
)
async def test_an_unusable_file_is_refused_before_anything_is_sent(live, gateway, tmp_path, name, cause):
    (tmp_path / "empty").touch()
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", uploads.MAX_FILE_BYTES + 1)
    with pytest.raises(UsageError, match=cause):
        await live.upload(TASK, tmp_path / name, print)
    assert gateway.seen("token") == []


async def test_descriptions_reach_the_service_and_harness_only_fields_do_not(live, gateway, scripted, file):
    attachment = (await live.upload(TASK, file, print)).model_copy(update={"description": "The plan"})
    schema = SchemaFormat(json_schema={"type": "object"}, description="A verdict")
    await start(live, task_id=TASK, attachments=[attachment], response_format=schema, attachments_only=True)
    arrived = scripted.tasks[TASK]
    assert (arrived.attachments[0].description, arrived.response_format.description) == ("The plan", "A verdict")
    assert "attachments_only" not in gateway.seen("create")[0].body
