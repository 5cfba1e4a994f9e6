"""Documents to ask about, a model that answers by what it is sent, and ways to read what a command printed."""

import csv
import io
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import anyio

from tests.clocks import eventually
from tests.harness.chat.server import Scripted, saying

HANG = Scripted(status=None, then="hang")
QUOTING = saying('It says "The law of".')
"""An answer that needs no review, from any of the `numbered` documents."""
LAW, NOTICE = "Which law governs?", "What is the notice period?"
COLUMNS = """
[[column]]
name = "Notice"
question = "How many days of notice end it?"
type = "number"
unit = "days"

[[column]]
name = "Ends"
question = "When does it expire?"
type = "date"
"""
TYPED = "table", "--columns", "terms.toml", "--each", "docs"


def write(**files):
    for name, text in files.items():
        path = Path("docs", f"{name.replace('__', '/')}.md")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def numbered(count):
    write(**{f"d{n}": f"# Law\n\nThe law of place{n} governs." for n in range(1, count + 1)})


def contracts():
    """Three documents that the mock can answer `COLUMNS` from. The last is silent on notice."""
    Path("terms.toml").write_text(COLUMNS)
    write(
        a="# 4 Notice\n\nThirty (30) days of notice end it.\n\n# 5 Term\n\nIt will expire on 31 March 2026.",
        b="# 7 Notice\n\nA party may end it with 120 days of notice.\n\n# 8 Term\n\nIt will expire on May 2, 2028.",
        c="# 2 Term\n\nThis lease will expire on 2027-01-15.",
    )


def configure(text):
    config = Path(os.environ["XDG_CONFIG_HOME"], "duale-tui", "config.toml")
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text(text)


def typed(value, *quotations):
    return saying(json.dumps({"quotations": quotations, "value": value}))


def about(word, reply):
    return lambda body: reply if word in json.dumps(body) else None


def rows(ran):
    return [*csv.reader(io.StringIO(getattr(ran, "out", ran)))]


def by_name(ran):
    return {row[0]: row[1:] for row in rows(ran)[1:]}


def outcomes(ran):
    return [row[-1].partition(":")[0] for row in rows(ran)[1:]]


def task_count(data_dir):
    with closing(sqlite3.connect(data_dir / "journal.db")) as db:
        return db.execute("SELECT count(*) FROM tasks").fetchone()[0]


def is_stored(data_dir, words):
    return any(words.encode() in file.read_bytes() for file in data_dir.rglob("*") if file.is_file())


def wait_for(condition):
    return anyio.run(eventually, condition)
