import re
from pathlib import Path

import pytest

from duale_tui.config.loading import MAX_CONFIG_CHARACTERS, load_settings
from duale_tui.config.settings import McpSettings, Profile, Settings, SettingsError, config_path

DOCS = Path(__file__).parents[2] / "docs"


def configure(text):
    (path := config_path()).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def complaint(**flags):
    with pytest.raises(SettingsError) as error:
        load_settings(flags)
    return str(error.value)


def test_flags_beat_the_environment_which_beats_the_file(monkeypatch):
    configure('identity = "file"\nmodel = "file"\ntheme = "file"\npace = 2')
    for name, value in {"IDENTITY": "variable", "MODEL": "variable", "THEME": "", "BELL": "false"}.items():
        monkeypatch.setenv(f"DUALE_TUI_{name}", value)
    settings = load_settings({"identity": "flag", "model": None, "pace": "0"})
    assert (settings.identity, settings.model, settings.theme) == ("flag", "variable", "file")
    assert (settings.pace, settings.bell, settings.max_running) == (0, False, 16)
    assert [settings.from_flag(name) for name in ("identity", "model", "theme", "deadline")] == [True, *[False] * 3]


@pytest.mark.parametrize(
    ("token", "file", "flag", "backend"),
    [
        ("", "", None, "mock"),
        ("dualeai_x", "", None, "live"),
        ("dualeai_x", "", "mock", "mock"),
        ("dualeai_x", 'backend = "local"', None, "local"),
    ],
)
def test_a_token_makes_live_the_default_only(monkeypatch, token, file, flag, backend):
    configure(file)
    monkeypatch.setenv("DUALEAI_TOKEN", token)
    assert load_settings({"backend": flag}).backend == backend


def test_a_file_saved_on_windows_reads_the_same():
    configure('\ufeffidentity = "équipe"\r\n[grants."équipe"]\r\ndeny = ["hr/*"]\r\n')
    settings = load_settings({})
    assert settings.grants[settings.identity].deny == ("hr/*",)


def test_paths_are_relative_to_where_they_were_given(monkeypatch, tmp_path):
    file = configure('library = "~/papers"\ntools = "mine.py"')
    monkeypatch.chdir(tmp_path)
    settings = load_settings({"data_dir": "here"})
    expected = (Path.home() / "papers", file.parent / "mine.py", tmp_path / "here")
    assert (settings.library, settings.tools, settings.data_dir) == tuple(path.resolve() for path in expected)


def test_a_file_that_was_named_has_to_exist(monkeypatch):
    monkeypatch.setenv("DUALE_TUI_CONFIG", "~/other.toml")
    assert complaint() == f"Cannot read {config_path()}: No such file or directory."
    (Path.home() / "other.toml").write_text("pace = 3")
    assert load_settings({}).pace == 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("data-dir = 'x'", "data-dir is not a setting. Allowed: backend, data_dir, "),
        ("[sources]", "sources is not a setting."),
        ("token = 'dualeai_x'", "token is a secret and is not read from a file. Set DUALEAI_TOKEN."),
        ("model_key = 'x'", "model_key is a secret and is not read from a file. Set DUALE_TUI_MODEL_KEY."),
        ("backend = 'cloud'", "backend should be mock, local or live."),
        *((f"pace = {value}", "pace should be a number from 0 to 1000.") for value in ("true", "'1'", "-1", "nan")),
        *((f"max_running = {value}", "max_running should be a whole number from 1") for value in ("true", "0", "2.0")),
        *((f"bell = {value}", "bell should be true or false.") for value in ("0", "'no'")),
        ("deadline = 30", 'deadline should be a duration in quotes, such as "30m".'),
        ("context_tokens = 100", "context_tokens should be a whole number from 2048 to 10000000."),
        ("model = 3.5", "model should be text, in quotes."),
        ("identity = ''", "identity should be text of 1 to 128 characters."),
        ("library = 7", "library should be a path, in quotes."),
        ("data_dir = ''", "data_dir is empty"),
        ('ocr_languages = "-c x"', "ocr_languages should be Tesseract's names"),
        ('tools = "a\\u0000"', "tools should be a path in UTF-8"),
        ("model_url = 'localhost:11434'", "model_url should be an http:// or https:// address"),
        ("model_url = 'http://[x'", "model_url should be an http://"),
        ("model_url = 'http://127.0.0.1:99999'", "model_url should be an http://"),
        ("keys = 'vim'", "keys should be a table."),
        ("keys.quit = 1", "keys.quit should be text, in quotes."),
        ("grants.deny = ['hr']", "grants.deny should be a table."),
        ("grants.me.deny = 'hr'", 'grants.me.deny should be a list, such as ["a", "b"].'),
        ("grants.me.block = []", "grants.me.block is not a setting. Allowed: allow, deny."),
        ("[mcp.time]", "mcp.time should have either command or url."),
        ("mcp.time = {command = 'x', cwd = 'y'}", "mcp.time.cwd is not a setting. Allowed: command, args, "),
        ("mcp.time = {command = 'x', confirm = 'no'}", "mcp.time.confirm should be true, false or"),
        ("mcp.time = {command = 'x', args = [1]}", "mcp.time.args.0 should be text, in quotes."),
        ("mcp.time = {command = 'x', timeout = 0}", "mcp.time.timeout should be a number of seconds"),
    ],
)
def test_a_wrong_key_or_value_names_the_file_the_key_and_what_is_allowed(text, words):
    path = configure(text)
    assert complaint().startswith(f"{path}: {words}")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("pace = 1\npace = 2\n", "is not valid TOML: .*line 2"),
        ("a = " + "[" * 5000, "is not valid TOML"),
        ("pace = " + "9" * 5000, "is not valid TOML"),
        ("pace = 1".encode("utf-16"), "is not UTF-8 text"),
        ("#" * (MAX_CONFIG_CHARACTERS + 1), "is longer than"),
    ],
    ids=["repeat", "deep", "huge number", "utf-16", "long"],
)
def test_a_file_that_cannot_be_read_says_why(content, words):
    path = configure(content)
    assert re.match(f"{re.escape(str(path))} {words}", complaint())


def test_a_wrong_flag_or_variable_is_named_as_it_was_given(monkeypatch):
    assert complaint(pace="fast") == "--pace should be a number from 0 to 1000."
    monkeypatch.setenv("DUALE_TUI_BELL", "loud")
    assert complaint() == "DUALE_TUI_BELL should be true or false."


def test_secrets_are_in_no_repr_and_no_complaint(monkeypatch):
    configure('[mcp.crm]\nurl = "http://127.0.0.1/hunter2"\nheaders.Authorization = "hunter2"\nenv.KEY = "hunter2"')
    monkeypatch.setenv("DUALEAI_TOKEN", "dualeai_hunter2")
    monkeypatch.setenv("DUALE_TUI_MODEL_KEY", "hunter2")
    addresses = ["http://me:hunter2@127.0.0.1", "http://127.0.0.1/?key=hunter2", "http://me:hunter2"]
    assert "hunter2" not in repr([load_settings({}), *(complaint(model_url=url) for url in addresses)])


def test_the_manual_has_every_key_and_its_example_loads():
    manual = (DOCS / "settings.md").read_text() + (DOCS / "tools.md").read_text()
    keys = {*Settings.model_fields, *McpSettings.model_fields, *Profile.model_fields} - {
        "sources",
        "base",
        "token",
        "model_key",
    }
    assert {key for key in keys if not re.search(rf"`\[?{key}[`.\]]", manual)} == set()
    configure(re.search(r"```toml\n(.*?)```", manual, re.S)[1])
    assert load_settings({}).mcp["time"].args == ("mcp-server-time",)


def test_a_binding_id_needs_no_quotes():
    configure('[keys]\ntask.stop = "S"\n"pane.1" = "f5"\nquit = "f10"')
    assert load_settings({}).keys == {"task.stop": "S", "pane.1": "f5", "quit": "f10"}
