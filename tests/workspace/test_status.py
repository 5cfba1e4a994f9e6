"""Lists and exports say of a Task what the app says."""

import json
from datetime import timedelta

from tests.journal.records import MOCK


async def test_a_task_past_its_deadline_is_so_in_another_process_and_in_exports(service):
    async with service.workspace(home=MOCK) as running, service.workspace() as other:
        state = await service.started(running, deadline=timedelta(minutes=10))
        await running.archive.stored(state.task_id)  # which writes its acceptance
        assert (await other.archive.stored(state.task_id)).status == "Running"
        service.clock.jump(minutes=11)
        assert (await other.archive.stored(state.task_id)).status == "Past deadline"
        assert json.loads(await other.archive.export(state.task_id, "json"))["tasks"][0]["status"] == "Past deadline"
        for form in ("md", "html", "otlp"):
            assert "Past deadline" in await other.archive.export(state.task_id, form)


async def test_a_task_on_duale_ai_is_running_only_for_a_process_that_follows_it(service, workspace):
    state = await service.started(workspace)
    assert "Outcome: Running" in await workspace.archive.export(state.task_id, "md")
    async with service.workspace() as other:
        assert "Outcome: Outcome not seen" in await other.archive.export(state.task_id, "md")
