import pytest

from duale_tui.live import doctor
from duale_tui.sdk.errors import RefusedError


async def failures(live):
    findings = await live.check()
    assert [finding.subject for finding in findings] == ["Endpoint", "Certificate", "Token", "Clock"]
    return {f.subject: f.detail for f in findings if not f.ok and not f.detail.startswith("Not checked")}


async def test_a_healthy_connection_passes_without_a_task(live, gateway, scripted):
    findings = await live.check()
    assert all(finding.ok for finding in findings)
    assert "agent:reviewer" in findings[2].detail
    assert (scripted.tasks, gateway.seen("stop")) == ({}, [])


async def test_an_unreachable_endpoint_is_the_only_fault_and_nothing_else_passes(live, gateway):
    gateway.go_offline()
    assert list(await failures(live)) == ["Endpoint"]
    assert not any(finding.ok or "doctor" in finding.detail for finding in await live.check())


async def test_an_endpoint_that_is_something_else_is_not_sent_the_token(live, gateway):
    gateway.faults.bare_status("key", 404, times=2)
    assert "HTTP 404" in (await failures(live))["Endpoint"]
    assert gateway.seen("token") == []


async def test_an_untrusted_certificate_is_found(live, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    assert list(await failures(live)) == ["Certificate"]


async def test_a_refused_token_is_found(live, gateway):
    gateway.faults.revoke_api_token()
    assert list(await failures(live)) == ["Token"]


async def test_a_token_that_does_not_open_the_tunnel_is_found(live, gateway):
    gateway.faults.bare_status("tunnel", 400)
    assert list(await failures(live)) == ["Token"]


async def test_a_tunnel_that_is_down_is_found(live, gateway):
    gateway.faults.bare_status("tunnel", 502)
    assert list(await failures(live)) == ["Endpoint"]


@pytest.mark.parametrize(("seconds", "words"), [(600, "ahead of"), (-900, "behind")])
async def test_a_skewed_clock_is_found_with_its_direction(live, gateway, seconds, words):
    gateway.faults.client_ahead_seconds = seconds
    ((subject, detail),) = (await failures(live)).items()
    assert (subject, f" s {words} the endpoint's" in detail) == ("Clock", True)


async def test_skew_that_only_the_tunnel_sees_is_found(live, gateway):
    gateway.faults.bare_status("tunnel", 409)
    assert list(await failures(live)) == ["Clock"]


async def test_a_service_that_is_silent_about_unknown_tasks_is_healthy(live, gateway, monkeypatch):
    monkeypatch.setattr(doctor, "PROBE_SECONDS", 0.5)
    gateway.faults.silent_on_unknown_task = True
    assert await failures(live) == {}


@pytest.mark.parametrize(("operation", "permission"), [("token", "agent:mint_token"), ("stream", "agent:read_task")])
async def test_a_refused_permission_is_a_failure_and_is_named(live, gateway, operation, permission):
    gateway.faults.forbid(operation)
    assert permission in (await failures(live))["Token"]


async def test_the_older_wire_is_told_apart_by_the_check_and_by_a_request(live, gateway):
    gateway.faults.older_wire = True
    assert "older wire" in (await failures(live))["Endpoint"]
    with pytest.raises(RefusedError, match="older wire"):
        await live.stop("some-task-id", "Enough")
