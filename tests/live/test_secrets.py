import logging
import traceback

import pytest
from pydantic import SecretStr

from duale_tui.sdk.errors import DualeError
from tests.gateway.faults import ALWAYS
from tests.live.driving import follow, start
from tests.scripted import completed


def chain(error):
    while error:
        yield error
        error = error.__cause__ or error.__context__


def everything_about(error):
    """All that a crash report could show: every link, suppressed or not, with the locals of our frames."""
    parts = []
    for link in chain(error):
        assert isinstance(link, DualeError), "a library's exception holds the whole request"
        parts += [repr(link), repr(vars(link))]
        for frame, _ in traceback.walk_tb(link.__traceback__):
            if "duale_tui" in frame.f_globals["__name__"]:
                parts += map(repr, frame.f_locals.values())
    return "\n".join(parts)


def leaked(text, secrets):
    as_bytes = [repr(bytes.fromhex(secret))[2:-1] for secret in secrets if len(secret) == 128]
    return [secret for secret in secrets + as_bytes if secret in text]


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "plan.md").write_text("A plan")
    return path


async def test_a_whole_session_logs_and_reports_no_secret(live, gateway, scripted, file, caplog):
    caplog.set_level(logging.DEBUG)
    lines = []
    task = await start(live)
    attachment = await live.upload(task.task_id, file, lines.append)
    gateway.revoke_platform_tokens()
    scripted.emit(task.task_id, completed())
    watch = await follow(live, task)
    shown = [caplog.text, lines, attachment, watch.envelopes, await live.check(), live.summary(), live.origin]
    credentials = live._session.credentials
    assert "HTTP Request" in caplog.text
    assert leaked(repr([shown, vars(live), vars(credentials)]), gateway.secrets) == []


@pytest.mark.parametrize("operation", ["token", "library", "part"])
async def test_an_error_holds_no_secret(live, gateway, file, operation):
    gateway.faults.lose_reply(operation, times=ALWAYS)
    with pytest.raises(DualeError) as error:
        await live.upload("some-task-id", file, print)
    assert leaked(everything_about(error.value), gateway.secrets) == []


async def test_a_token_that_the_service_quotes_back_is_not_shown(gateway):
    wrong = "dualeai_wrong_but_still_secret"
    async with gateway.connect(token=SecretStr(wrong)) as live:
        with pytest.raises(DualeError, match=r"Bearer \[secret\] is not known") as error:
            await start(live)
        assert leaked(everything_about(error.value) + repr(await live.check()), [wrong]) == []


async def test_a_psk_and_its_id_that_the_service_quotes_back_are_not_shown(live, gateway):
    task = await start(live)
    gateway.faults.refuse("stop", 401, "AUTHENTICATION_FAILED", detail=" ".join(gateway.secrets[:3]))
    with pytest.raises(DualeError) as error:
        await live.stop(task.task_id, "Enough")
    assert leaked(everything_about(error.value), gateway.secrets) == []


async def test_only_the_token_request_carries_the_api_token(live, gateway, file):
    await live.upload((await start(live)).task_id, file, print)
    others = [seen for name in ("key", "tunnel", "create", "library", "part") for seen in gateway.seen(name)]
    assert leaked(repr(others), [gateway.env["DUALEAI_TOKEN"]]) == []
