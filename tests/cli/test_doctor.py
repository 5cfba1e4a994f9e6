import pytest

from tests.harness.chat.server import refusing, saying


def faults(ran):
    return [line[2:].split(":")[0] for line in ran.out.splitlines() if line[0] == "✗" and "Not checked" not in line]


def test_the_mock_is_healthy_with_no_settings(cli):
    ran = cli("doctor")
    assert (ran.status, faults(ran)) == (0, [])
    assert "no language model" in ran.out


def test_local_checks_the_model_without_asking_it_anything(cli, go_local):
    server = go_local(saying("Hello"))
    healthy, unknown = cli("doctor"), cli("doctor", "--model", "other")
    assert (healthy.status, unknown.status, faults(unknown), server.requests) == (0, 1, ["Model"], [])


def test_a_missing_token_is_wrong_settings(cli):
    ran = cli("doctor", "--backend", "live")
    assert (ran.status, "DUALEAI_TOKEN is not set" in ran.out) == (2, True)


def test_a_data_folder_that_cannot_be_used_is_found(cli, data_dir):
    data_dir.write_text("A file")
    ran = cli("doctor")
    assert (ran.status, faults(ran)[0]) == (1, "Journal")


@pytest.mark.parametrize("fault", [None, "Token", "Endpoint", "Certificate", "Clock"])
def test_each_live_fault_is_named_and_no_task_is_started(cli, go_live, monkeypatch, fault):
    gateway = go_live()
    match fault:
        case "Token":
            gateway.faults.revoke_api_token()
        case "Endpoint":
            gateway.go_offline()
        case "Certificate":
            monkeypatch.delenv("SSL_CERT_FILE")
        case "Clock":
            gateway.faults.client_ahead_seconds = 600
    ran = cli("doctor")
    assert (ran.status, faults(ran)) == ((1, [fault]) if fault else (0, []))
    assert gateway.seen("create") == []


def test_a_wrong_key_is_found_though_the_server_lists_its_models_to_anyone(cli, go_local):
    server = go_local(refusing(401, "Invalid API Key"))
    server.pages |= {"/v1/models": {"data": [{"id": "smol", "owned_by": "llamacpp"}]}, "/props": server.replies[0]}
    ran = cli("doctor")
    assert (ran.status, faults(ran), "Invalid API Key" in ran.out) == (1, ["Model server"], True)
