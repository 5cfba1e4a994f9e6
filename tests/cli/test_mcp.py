import json
import tomllib

import pytest

KEY = "sk-0123456789"


@pytest.fixture(autouse=True)
def config(data_dir, tmp_path, monkeypatch):
    (path := tmp_path / "config.toml").write_text("# Mine\npace = 0  # quick\n")
    path.chmod(0o600)
    monkeypatch.setenv("DUALE_TUI_CONFIG", str(path))
    return path


def servers(config):
    return tomllib.loads(config.read_text()).get("mcp", {})


def test_servers_are_added_listed_and_removed_with_no_key_shown(cli, config):
    ran = [
        cli("mcp", "add", "web", "--env", f"KEY={KEY}", "--", "npx", "-y", "mcp-web", "--", "--token", KEY),
        cli("mcp", "add", "crm", f"http://u:{KEY}@127.0.0.1:1/{KEY}", "--header", f"X-Id: {KEY}", "--confirm=changes"),
        cli("mcp", "list"),
        cli("mcp", "list", "--json"),
    ]
    assert servers(config) == {
        "web": {"command": "npx", "args": ["-y", "mcp-web", "--", "--token", KEY], "env": {"KEY": KEY}},
        "crm": {"url": f"http://u:{KEY}@127.0.0.1:1/{KEY}", "headers": {"X-Id": KEY}, "confirm": "changes"},
    }
    assert ran[2].out.splitlines() == [
        "web  npx mcp-web and 3 arguments · env: KEY",
        "crm  http://127.0.0.1:1/… · confirm: changes · headers: X-Id",
    ]
    assert [line["name"] for line in ran[3].lines] == ["web", "crm"]
    assert KEY not in str(ran)
    assert [cli("mcp", "remove", name).status for name in ("web", "web", "crm")] == [0, 2, 0]
    assert config.read_text().strip() == "# Mine\npace = 0  # quick"


@pytest.mark.parametrize(
    "words",
    [
        ["a b", "x"],
        ["a", "npx", "--key", KEY],
        ["a", "x", "--env", KEY],
        ["a", "x", "--header", f"A: {KEY}"],
        ["a", "x", "--timeout", "0"],
        ["a", f"ftp://127.0.0.1/{KEY}"],
    ],
)
def test_a_server_that_cannot_work_is_refused_and_nothing_changes(cli, config, words):
    ran = cli("mcp", "add", *words)
    assert (ran.status, KEY in ran.err, servers(config)) == (2, False, {})


def test_replacing_is_asked_for_and_keeps_the_safeguards(cli, config):
    config.write_text('[mcp.a]\nurl = "http://127.0.0.1:1"\ndeny = ["drop"]  # never\n')
    assert "--replace" in cli("mcp", "add", "a", "x").err
    assert cli("mcp", "add", "a", "x", "--replace").status == 0
    assert servers(config) == {"a": {"command": "x", "deny": ["drop"]}}
    assert "# never" in config.read_text()


def test_keys_and_permissions_stay_with_their_own_server(cli, config):
    config.write_text('[mcp.a]\nurl = "http://127.0.0.1:1"\nheaders = { Key = "k" }\nconfirm = false\n')
    cli("mcp", "add", "a", "http://127.0.0.1:1", "--replace", "--allow", "*")
    assert servers(config)["a"].keys() == {"url", "headers", "confirm", "allow"}
    assert "not kept: headers, confirm, allow." in cli("mcp", "add", "a", "http://127.0.0.1:2", "--replace").out
    assert servers(config) == {"a": {"url": "http://127.0.0.1:2"}}


@pytest.mark.parametrize(("target", "advice"), [("127.0.0.1:1/mcp", "http://"), ("python m.py", "separate words")])
def test_a_mistyped_target_is_refused(cli, config, target, advice):
    ran = cli("mcp", "add", "a", target)
    assert (ran.status, advice in ran.err) == (2, True)


@pytest.mark.parametrize(
    "text",
    [
        '[mcp.a]\ncommand = "x"\n\n# Next\n[mcp.b]\ncommand = "y"\n',
        '[mcp.a]\ncommand = "x"\n[mcp.a.env]\nA = "1"\n\n# Next\n[keys]\n',
        '[mcp.a]\ncommand = "x"\n# Next\n[keys]\n[mcp.b]\ncommand = "y"\n',
        '[mcp.b]\ncommand = "y"\n[keys]\n[mcp.a]\ncommand = "x"\n# Next\n',
        '[mcp]\na = { command = "x" }\n# Next\n',
        'mcp.a.command = "x"\nmcp.a.confirm = true\n# Next\nmcp.b.command = "y"\n',
        '# Next\nmcp = { a = { command = "x" }, b = { command = "y" } }\n',
    ],
)
def test_removing_keeps_the_comments_around_the_server(cli, config, text):
    config.write_text(text)
    assert cli("mcp", "remove", "a").err == ""
    assert list(servers(config)) == ["b"] * ('"y"' in text)
    assert "# Next" in config.read_text()


ENTRIES = """
    "Web Search": {"command": "npx -y web", "env": {"KEY": "${WEB_KEY}", "PORT": 80}, "disabled": true,},  // mine
    /* hosted */ "crm": {"type": "http", "url": "http://127.0.0.1:1/mcp", "autoApprove": ["a"], "disabledTools": ["b"]},
"""


@pytest.mark.parametrize(
    ("frame", "encoding"),
    [
        ('{"mcpServers": {%s}}', "utf-8-sig"),
        ('{"mcp": {"servers": {%s}}}', "utf-16"),
        ('```json\n"mcpServers": {%s}\n```', "utf-8"),
        ("%s", "utf-8"),
    ],
)
def test_json_is_imported_as_people_save_it(cli, config, frame, encoding):
    data = (frame % ENTRIES).replace("\n", "\r\n").encode(encoding)
    ran = cli("mcp", "import", "-", stdin=data)
    assert servers(config) == {
        "Web-Search": {
            "command": "npx",
            "args": ["-y", "web"],
            "env": {"KEY": "${env:WEB_KEY}", "PORT": "80"},
            "enabled": False,
        },
        "crm": {"url": "http://127.0.0.1:1/mcp", "allow": ["a"], "deny": ["b"]},
    }
    assert (ran.status, "run unasked, as they did there: a." in ran.out) == (0, True)
    assert cli("mcp", "import", "-", stdin=data).out.count("already there") == 2


@pytest.mark.parametrize(
    ("theirs", "flags", "ours"),
    [
        ({"alwaysAllow": ["read", "list"]}, [], {"allow": ["read", "list"]}),
        ({"trust": True}, [], {"confirm": False}),
        ({"trust": False, "autoApprove": []}, [], {}),
        ({"autoApprove": ["send"]}, ["--confirm", "always"], {"confirm": True}),
        ({"trust": True}, ["--allow", "read*"], {"allow": ["read*"]}),
    ],
)
def test_importing_keeps_what_the_other_program_asked_about(cli, config, theirs, flags, ours):
    cli("mcp", "import", "-", *flags, stdin=json.dumps({"mail": {"command": "x", **theirs}}).encode())
    assert servers(config) == {"mail": {"command": "x", **ours}}


def test_a_server_that_cannot_be_imported_costs_only_itself(cli, config):
    entries = {
        "old": {"type": "sse", "url": "http://127.0.0.1:1/sse"},
        "asks": {"command": "x", "env": {"A": "${input:key}"}},
        "odd": {"command": "x", "args": KEY},
        "empty": {},
        "good": {"command": "x", "env": {"A": KEY}},
    }
    ran = cli("mcp", "import", "-", stdin=json.dumps({"mcpServers": entries}).encode())
    assert (ran.status, list(servers(config)), ran.err.count("was not imported")) == (1, ["good"], 4)
    assert KEY not in str(ran)


@pytest.mark.parametrize(("data", "said"), [(b'{\n"a": x}', "line 2"), (b"[]", "no servers")])
def test_a_file_that_cannot_be_read_names_the_cause(cli, data, said):
    ran = cli("mcp", "import", "-", stdin=data)
    assert (ran.status, said in ran.err) == (2, True)
