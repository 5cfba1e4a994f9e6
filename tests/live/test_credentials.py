from datetime import UTC, datetime, timedelta

import anyio
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from pydantic import SecretStr

from duale_tui.live.tokens import derive_psk
from duale_tui.sdk.errors import RefusedError
from duale_tui.sdk.origin import Origin
from tests.clocks import eventually
from tests.gateway.faults import ALWAYS
from tests.live.driving import follow, start, watching
from tests.scripted import completed


def test_the_vendors_key_derivation_vector():
    private_key = X25519PrivateKey.from_private_bytes(b"\x77" * 32)
    psk = derive_psk(private_key, "ce8d3ad1ccb633ec7b70c17814a5c76ecd029685050d344745ba05870e587d59")
    assert psk.get_secret_value() == b"dualeai_6022dc966a28a0bcb0989f498d97424aa6fba22d096906b5aa50cc5a77fea81d"


async def start_several(live):
    async with anyio.create_task_group() as group:
        for _ in range(5):
            group.start_soon(start, live)


async def test_nothing_is_sent_and_no_identity_known_until_the_first_request(live, gateway):
    assert (live.origin.identity, gateway.seen("token"), gateway.seen("key")) == (None, [], [])
    await start_several(live)
    assert (live.origin.identity, live.origin.endpoint) == ("agent:reviewer", gateway.endpoint)
    assert (len(gateway.seen("token")), len(gateway.seen("key"))) == (1, 1)


async def test_the_token_is_renewed_once_under_an_open_stream(live, gateway, scripted, clock):
    task = await start(live, deadline=datetime.now(UTC) + timedelta(hours=3))
    async with watching(live, task) as watch:
        await eventually(lambda: gateway.open_streams)
        clock.jump(minutes=44)
        await start(live)
        assert len(gateway.seen("token")) == 1
        clock.jump(minutes=2)
        await start_several(live)
        await eventually(lambda: len(gateway.seen("token")) == 2)
        clock.jump(minutes=20)
        await start(live)
        scripted.emit(task.task_id, completed())
        await watch.end()
    assert (len(gateway.seen("token")), len(gateway.seen("stream")), watch.connection) == (2, 1, [])
    assert len({seen.body["client_public_key"] for seen in gateway.seen("token")}) == 2


async def test_a_failed_renewal_goes_on_with_the_held_token_until_it_expires(live, gateway, clock):
    await start(live)
    gateway.faults.refuse("token", 503, "SERVICE_UNAVAILABLE", times=ALWAYS)
    clock.jump(minutes=50)
    await start_several(live)
    await eventually(lambda: len(gateway.seen("token")) == 2)
    clock.jump(minutes=11)
    with pytest.raises(RefusedError, match="SERVICE_UNAVAILABLE"):
        await start(live)
    assert len(gateway.seen("create")) == 6


@pytest.mark.parametrize("fault", ["revoke_platform_tokens", "replace_key"])
async def test_a_refused_tunnel_gets_one_new_token_and_key_for_all_callers(live, gateway, fault):
    await start(live)
    getattr(gateway, fault)()
    await start_several(live)
    assert [len(gateway.seen(operation)) for operation in ("token", "key", "create")] == [2, 2, 6]


async def test_refusals_cause_at_most_one_issuance_a_minute(live, gateway, scripted, clock):
    task = await start(live)
    scripted.emit(task.task_id, completed())
    gateway.revoke_platform_tokens()
    await start(live)
    gateway.revoke_platform_tokens()
    with pytest.raises(RefusedError, match="TUNNEL_REFUSED"):
        await start(live)
    assert len(gateway.seen("token")) == 2
    assert (await follow(live, task)).state.outcome
    assert (len(gateway.seen("token")), sum(clock.waits) >= 60) == (3, True)


async def test_a_revoked_api_token_is_named(live, gateway):
    await start(live)
    gateway.revoke_platform_tokens()
    gateway.faults.revoke_api_token()
    with pytest.raises(RefusedError, match=r"DUALEAI_TOKEN was refused \(401\)"):
        await start(live)


async def test_a_wrong_api_token_is_tried_once(gateway, clock):
    async with gateway.connect(token=SecretStr("dualeai_not_the_right_one"), clock=clock) as live:
        with pytest.raises(RefusedError, match="DUALEAI_TOKEN was refused"):
            await start(live)
    assert len(gateway.seen("token")) == 1


async def test_another_identitys_task_is_refused_with_nothing_sent_about_it(live, gateway, tmp_path):
    task = await start(live.at(Origin(backend="live", identity="agent:reviewer")))
    other = live.at(Origin(backend="live", identity="agent:buyer"))
    (file := tmp_path / "plan.md").write_text("A plan")
    for attempt in (
        start(other, parent_task_id=task.task_id),
        follow(other, task),
        other.stop(task.task_id, "Enough"),
        other.upload(task.task_id, file, print),
    ):
        with pytest.raises(RefusedError, match="belongs to agent:buyer, and DUALEAI_TOKEN is agent:reviewer's"):
            await attempt
    assert (len(gateway.seen("token")), len(gateway.seen("tunnel"))) == (1, 1)
    assert (other.origin.identity, other.at(Origin(backend="live", identity=None)).origin.identity) == (
        "agent:buyer",
        "agent:reviewer",
    )
