"""The gateway is only evidence if it refuses what the service would."""

import shlex
import ssl
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from pydantic import SecretStr

from duale_tui.live.backend import open_live
from duale_tui.sdk.clock import SystemClock
from tests.gateway.faults import ProblemReply
from tests.gateway.schemas import check
from tests.gateway.server import serve_gateway
from tests.live.driving import follow, start
from tests.scripted import ScriptedBackend

CREATE = {
    "type": "create",
    "task_id": "some-task-id",
    "instruction": "Hello",
    "deadline": "2030-01-07T09:00:00Z",
    "routing_policy": {},
}


@pytest.mark.parametrize(
    "body",
    [
        CREATE | {"scenario": "slow"},
        CREATE | {"priority": None},
        CREATE | {"parent_task_id": "some-other-id"},
        CREATE | {"task_id": "short"},
        CREATE | {"instruction": "a\0b"},
        CREATE | {"deadline": "2030-01-07T09:00:00"},
        CREATE | {"routing_policy": {"target_accuracy": 2}},
        CREATE | {"attachments": [{"key": "a", "filename": "a.md"}]},
        {name: value for name, value in CREATE.items() if name != "routing_policy"},
    ],
)
def test_a_body_that_the_vendors_schema_forbids_is_refused(body):
    check("create", CREATE)
    with pytest.raises(ProblemReply):
        check("create", body)


@pytest.mark.parametrize(
    ("operation", "body"),
    [
        ("token", {"client_public_key": "0" * 64, "tenant_id": None}),
        ("create", CREATE | {"response_format": None}),
        ("create", CREATE | {"routing_policy": {"target_accuracy": None}}),
        ("create", CREATE | {"response_format": {"json_schema": {}, "description": "A verdict"}}),
    ],
)
def test_a_body_that_the_vendors_client_sends_is_accepted(operation, body):
    assert check(operation, body) is None


def test_inner_routes_do_not_exist_outside_the_tunnel():
    with serve_gateway(backend=(scripted := ScriptedBackend())) as gateway:
        trust = ssl.create_default_context(cafile=gateway.env["SSL_CERT_FILE"])
        assert httpx.post(f"{gateway.endpoint}/v1/hpke/tasks", json=CREATE, verify=trust).status_code == 404
    assert scripted.tasks == {}


async def test_run_as_a_program_it_prints_its_variables_and_answers_from_the_sample_library(monkeypatch):
    command = [sys.executable, "-m", "tests.gateway", "--pace", "0"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as process:
        try:
            env = dict(shlex.split(process.stdout.readline())[1].split("=", 1) for _ in range(3))
            monkeypatch.setenv("SSL_CERT_FILE", env["SSL_CERT_FILE"])
            token = SecretStr(env["DUALEAI_TOKEN"])
            async with open_live(token=token, endpoint=env["DUALEAI_ENDPOINT"], clock=SystemClock()) as live:
                watch = await follow(live, await start(live, "What does the price schedule cover?"))
        finally:
            process.terminate()
    assert "price-schedule.md" in watch.state.answer
    assert process.returncode == 0
