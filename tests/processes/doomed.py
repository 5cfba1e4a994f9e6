"""`python -m tests.processes.doomed MOMENT ARGUMENTS...` is duale-tui, sent SIGKILL at an exact point.

MOMENT is `before:KIND:N` or `after:KIND:N`, for the Nth time that it does one of these:

    write    commit to the journal or the harness's store
    submit   hand a request to its backend
    show     print a JSON line; or the type of one, such as task.completed
"""

import os
import signal
import sys
from collections import Counter
from contextlib import contextmanager

from duale_tui.cli import console, main
from duale_tui.storage.database import Database
from duale_tui.toolhost.host import _ToolHost

FATAL = sys.argv.pop(1)
passed = Counter()
write, submit, json_line = Database._write_now, _ToolHost.submit, console.json_line


def reach(side, kinds):
    for kind in kinds:
        passed[side, kind] += 1
        if f"{side}:{kind}:{passed[side, kind]}" == FATAL:
            os.kill(os.getpid(), signal.SIGKILL)


@contextmanager
def moment(*kinds):
    reach("before", kinds)
    yield
    reach("after", kinds)


def doomed_write(database, query, durable):
    with moment(*(["write"] if database.path and database.path.name in ("journal.db", "harness.db") else [])):
        return write(database, query, durable)


async def doomed_submit(backend, request):
    with moment("submit"):
        await submit(backend, request)


def doomed_line(fields):
    with moment("show", fields["type"]):
        json_line(fields)


Database._write_now, _ToolHost.submit, console.json_line = doomed_write, doomed_submit, doomed_line
sys.exit(main())
