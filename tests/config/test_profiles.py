"""Profiles: which setting wins, which server gets which key, and saving one."""

import json
import tomllib

import pytest

from duale_tui.config.credentials import credential_for, key_digest
from duale_tui.config.editing import edit_config, named_table, save_profile
from duale_tui.config.loading import load_settings
from duale_tui.config.settings import SettingsError, config_path
from duale_tui.connect import check_usable, open_session
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.origin import STORED, Origin, Prices
from duale_tui.workspace.drafts import Draft
from tests.clocks import eventually
from tests.config.test_settings import complaint, configure
from tests.harness.chat.server import model_server, saying

A, B, OLLAMA = "https://a.invalid/v1", "https://b.invalid/v1", "http://127.0.0.1:11434/v1"
PROFILES = f"""# Mine
model = "general"

[profiles.a]
model = "alpha"  # the cheap one
model_url = "{A}"
library = "papers"
key_variable = "A_KEY"
context_tokens = 4096
extra_body = {{ seed = 1 }}
input_price = 2
output_price = 10.0
token_limit = 5000

[profiles.b]
model = "beta"
model_url = "{B}"
"""


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.delenv("DUALE_TUI_MODEL_URL")

    def set_variables(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name if name.isupper() else f"DUALE_TUI_{name.upper()}", value)

    return set_variables


def local(url, **fields):
    return Origin(**{"backend": "local", "identity": "default", "endpoint": url, "model": "m"} | fields)


def key_sent(origin, **flags):
    credential = credential_for(origin, load_settings(flags))
    return credential and credential.secret and credential.secret.get_secret_value()


@pytest.mark.parametrize(
    ("file", "variables", "flags", "model"),
    [
        ("", {}, {}, "general"),
        ('profile = "a"', {}, {}, "alpha"),
        ('profile = "a"', {"profile": "b"}, {}, "beta"),
        ('profile = "a"', {"model": "variable"}, {}, "variable"),
        ("", {"model": "variable", "profile": "b"}, {}, "variable"),
        ("", {"model": "variable", "profile": "b"}, {"profile": "a"}, "alpha"),
        ("", {}, {"profile": "a", "model": "flag"}, "flag"),
        ('profile = "a"', {}, {"profile": ""}, "general"),
    ],
)
def test_a_profile_ranks_just_below_what_chose_it(environment, file, variables, flags, model):
    configure(f"{file}\n{PROFILES}")
    environment(**variables)
    assert load_settings(flags).model == model


def test_a_profile_gives_an_origin_and_what_holds_there():
    library = configure(PROFILES).parent.resolve() / "papers"
    settings = load_settings({"profile": "b"})
    origin = settings.with_profile("a").origin()
    assert origin == local(A, model="alpha", library=str(library), profile="a")
    assert (settings.prices(origin), settings.for_origin(origin).token_limit) == (Prices(2, 10, "USD"), 5000)
    assert (settings.chosen_context_tokens(origin), settings.extra_body(origin)) == (4096, {"seed": 1})
    other_model = origin.model_copy(update={"model": "other"})
    assert (settings.prices(other_model), settings.chosen_context_tokens(other_model)) == (None, None)
    assert settings.for_origin(other_model).token_limit == 5000
    assert settings.extra_body(origin.model_copy(update={"endpoint": B})) == {}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("profile = 'x'", "has no profile 'x'. It has none."),
        ("profiles.a.colour = 1", "profiles.a.colour is not a setting. Allowed: backend, model, "),
        ("profiles.a.key_variable = 'gsk_abcdefghijklmnopqrstuvwxyz'", "should be the name of an environment variable"),
        ("profiles.a.input_price = 1", "profiles.a should have both input_price and output_price"),
        ("profiles.a.token_limit = 0", "profiles.a.token_limit should be a whole number above 0."),
        ("profiles.a.extra_body.stream = false", "profiles.a.extra_body cannot set stream"),
        ("profiles.a.extra_body.when = 2030-01-31", "profiles.a.extra_body should hold only what JSON can"),
        ("profiles.a.model_url = 'https://a.invalid/?api-version=1&key=x'", "with no credentials or query"),
        ("text_encoding = 'zip'", "text_encoding should be the name of a text encoding"),
        ("deadline = '2030-01-31'", "deadline: The deadline has no time zone."),
        ("deadline = '0s'", "deadline: The deadline has already passed."),
    ],
)
def test_a_mistake_is_named_at_load(text, words):
    configure(text)
    assert words in (said := complaint())
    assert "gsk_" not in said


def test_an_azure_address_keeps_its_version():
    assert load_settings({"model_url": f"{A}/?api-version=2024-10-21"}).model_url == f"{A}?api-version=2024-10-21"


@pytest.mark.parametrize("query", ["", "?api-version=2024-10-21"])
def test_a_model_address_may_be_pasted_with_its_route(query):
    assert load_settings({"model_url": f"{A}/chat/completions{query}"}).model_url == A + query


def test_a_key_goes_only_to_the_server_that_the_settings_pair_it_with(environment):
    configure(PROFILES)
    environment(A_KEY="for-a", model_key="general")
    assert load_settings({}).secrets() == ["general", "for-a"]
    assert key_sent(local(A)) == key_sent(local("https://A.invalid:443/v1/")) == "for-a"
    assert key_sent(local(B), model_url=B) == key_sent(local(OLLAMA), backend="local") == "general"
    assert key_sent(local(B, profile="a"), profile="a", model_url=B) == "general"
    assert key_sent(local(B, profile="b"), profile="b") is None
    assert key_sent(local(OLLAMA), backend="mock") is key_sent(local(OLLAMA), backend="local", model_url=B) is None
    assert key_sent(local("https://a.invalid/other")) is key_sent(local("http://a.invalid/v1")) is None


def test_a_flag_does_not_redirect_the_key_of_a_profile_with_no_address(environment):
    configure(f'model_url = "{A}"\nprofiles.a = {{ model = "m", key_variable = "A_KEY" }}')
    environment(A_KEY="for-a")
    assert key_sent(local(B, profile="a"), profile="a", model_url=B) is None


@pytest.mark.parametrize(("backend", "address"), [("local", "model_url"), ("live", "endpoint")])
def test_a_profile_that_was_not_chosen_does_not_lend_its_key_to_the_address_in_use(environment, backend, address):
    configure(f'[profiles.a]\nbackend = "{backend}"\nkey_variable = "A_KEY"')
    environment(A_KEY="a")
    unchosen = load_settings({"backend": backend, address: B})
    assert credential_for(unchosen.origin(), unchosen).secret is None
    assert credential_for(unchosen.with_profile("a").origin(), unchosen).variable == "A_KEY"


async def test_a_profile_that_is_given_another_key_uses_it_at_once(environment, tmp_path):
    environment(A_KEY="first", B_KEY="second")
    async with model_server() as server:
        configure(f'[profiles.a]\nmodel = "m"\nmodel_url = "{server.url}"\nkey_variable = "A_KEY"')
        settings = load_settings({"profile": "a", "data_dir": tmp_path})
        async with open_session(settings) as workspace:
            await (await workspace.backends.open(workspace.home)).check()
            save_profile(settings, "a", workspace.home, key_variable="B_KEY")
            await (await workspace.backends.open(workspace.home)).check()
    assert [server.headers[at]["authorization"] for at in (0, -1)] == ["Bearer first", "Bearer second"]


def test_a_profile_whose_key_is_not_set_says_which():
    configure(PROFILES.replace('library = "papers"', ""))
    settings = load_settings({"profile": "a"})
    with pytest.raises(UsageError, match="A_KEY is not set"):
        check_usable(settings.origin(), settings)


def test_the_live_token_goes_to_another_endpoint_only_if_the_task_used_it(environment):
    environment(DUALEAI_TOKEN="dualeai_new")
    settings, old = load_settings({}), Origin(backend="live", endpoint="https://old.invalid")
    with pytest.raises(UsageError, match="Set DUALEAI_ENDPOINT"):
        check_usable(old, settings)
    used = old.model_copy(update={"key_digest": key_digest(settings.token, old.endpoint)})
    assert key_sent(used) == key_sent(settings.origin()) == "dualeai_new"
    environment(DUALEAI_TOKEN="dualeai_newer")
    assert key_sent(used) is None


def test_only_the_journal_is_given_the_digest():
    origin = local(A, key_digest="0123abcd")
    assert "0123abcd" not in f"{origin} {origin!r} {origin.model_dump()} {origin.model_dump_json()}"
    assert Origin.model_validate_json(origin.model_dump_json(context=STORED)) == origin


async def test_a_task_continued_on_its_old_server_gets_the_key_that_it_used_and_no_other(environment, tmp_path):
    async def key_of_task(key, parent=None, **flags):
        environment(model_key=key)
        async with open_session(load_settings({"data_dir": tmp_path, **flags})) as workspace:
            state = await workspace.start(Draft("Hello", parent_task_id=parent))
            await eventually(lambda: state.outcome)
        return state.task_id, server.headers[-1].get("authorization")

    async with model_server(saying("Yes")) as server:
        parent, sent = await key_of_task("old-key", backend="local", model="m", model_url=server.url)
        assert sent == (await key_of_task("old-key", parent))[1] == "Bearer old-key"
        assert (await key_of_task("new-key", parent))[1] is None
    assert "new-key" not in json.dumps(server.headers)
    assert not any(b"old-key" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_saving_a_profile_changes_only_its_own_lines(environment):
    path = configure("\ufeff" + PROFILES.replace("\n", "\r\n"))
    path.chmod(0o640)
    before, settings = path.read_bytes(), load_settings({})
    origin = settings.with_profile("a").origin()
    save_profile(settings, "a", origin.model_copy(update={"identity": "legal"}))
    added = [line for line in path.read_bytes().splitlines(True) if line not in before.splitlines(True)]
    assert added == [b'backend = "local"\r\n', b'identity = "legal"\r\n']
    assert set(before.splitlines(True)) < set(path.read_bytes().splitlines(True))
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_saved_profile_keeps_a_key_and_prices_only_where_they_hold():
    path, settings = configure(PROFILES), load_settings({})
    origin = settings.with_profile("a").origin().model_copy(update={"library": None})
    save_profile(settings, "big one", origin.model_copy(update={"model": "big"}), as_default=True)
    save_profile(settings, "a", local(OLLAMA))
    saved = tomllib.loads(path.read_text())["profiles"]
    assert set(saved["big one"]) == {"backend", "model", "model_url", "key_variable", "extra_body", "token_limit"}
    assert set(saved["a"]) == {"backend", "model", "model_url", "token_limit"}
    assert (
        load_settings({}).origin()
        == settings.with_profile("big one").origin()
        == local(A, model="big", profile="big one")
    )


@pytest.mark.parametrize(
    "text", [None, "", "bell = false", 'profiles = { a = { model = "m" } }', 'profiles.a.model = "m"\npace = 2\n[keys]']
)
def test_a_profile_is_saved_however_the_file_is_laid_out(text):
    if text is not None:
        configure(text)
    for name in ("new", "a"):
        save_profile(load_settings({}), name, local(B), as_default=True)
        assert load_settings({}).origin() == local(B, profile=name)


def test_a_linked_file_stays_linked(tmp_path):
    (path := configure("")).rename(real := tmp_path / "dotfiles.toml")
    path.symlink_to(real)
    save_profile(load_settings({}), "new", local(B))
    assert (path.is_symlink(), "[profiles.new]" in real.read_text()) == (True, True)


def test_a_change_that_would_not_load_is_not_written():
    path = configure(PROFILES)
    with pytest.raises(SettingsError, match="either command or url"), edit_config() as document:
        named_table(document, "mcp", "empty")
    assert (path.read_text(), list(config_path().parent.iterdir())) == (PROFILES, [path])


def test_every_task_has_a_token_limit_which_a_profile_or_a_variable_may_change(tmp_path, monkeypatch):
    (config := tmp_path / "limits.toml").write_text("[profiles.long]\ntoken_limit = 9000000\n")
    monkeypatch.setenv("DUALE_TUI_CONFIG", str(config))
    plain, long = Origin(backend="local"), Origin(backend="local", profile="long")
    assert [load_settings({}).for_origin(each).token_limit for each in (plain, long)] == [1_000_000, 9_000_000]
    monkeypatch.setenv("DUALE_TUI_TOKEN_LIMIT", "500")
    assert [load_settings({}).for_origin(each).token_limit for each in (plain, long)] == [500, 9_000_000]
