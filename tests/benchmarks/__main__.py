"""Runs the benchmarks, and prints their figures as the table of docs/performance.md.

Each benchmark is a generator of `Figure`s. A target is either a ratio to something that was measured in the same run,
or leaves room for a machine twice as slow.
"""

import argparse
import os
import platform
import re
import signal
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

import psutil

from tests.benchmarks import app, library, retrieval, table
from tests.benchmarks.bench import Bench
from tests.benchmarks.figures import NotMeasuredError, markdown_table, note

BENCHMARKS = {
    "panes": app.panes,
    "crowd": app.crowd,
    "large-answers": app.large_answers,
    "first-frame": app.first_frame,
    "library": library.library,
    "table": table.table,
    "retrieval": retrieval.retrieval,
}


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks",
        description="Measure the app from outside. The status is 1 if a target is missed.",
        epilog="\n".join(f"{name:14} {benchmark.__doc__}" for name, benchmark in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="the benchmarks to run; all of them by default")
    parser.add_argument("--quick", action="store_true", help="a tenth of the work, only to check that they run")
    parser.add_argument("--questions", type=Path, metavar="FOLDER", help="the question sets for retrieval")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in BENCHMARKS:
            parser.error(f"there is no benchmark {name}; choose from {', '.join(BENCHMARKS)}")
    if "retrieval" in arguments.names and not arguments.questions:
        parser.error("retrieval needs --questions")
    if arguments.questions and not retrieval.sets_in(arguments.questions):
        parser.error(f"{arguments.questions} holds no questions.jsonl")
    return arguments


def hardware():
    processor, cores = platform.machine(), os.cpu_count()
    if psutil.LINUX:
        named = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
        processor, cores = named[1] if named else processor, len(os.sched_getaffinity(0))
    return (
        f"{processor}, {cores} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}, Textual {version('textual')}, load average {os.getloadavg()[0]:.1f}"
    )


def main():
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that no app is left running
    machine, began = hardware(), monotonic()
    figures, missed = {}, []
    with TemporaryDirectory(prefix="duale-tui-bench-") as scratch:
        bench = Bench(Path(scratch), quick=arguments.quick, questions=arguments.questions)
        for name in arguments.names or BENCHMARKS:
            print(f"{name}: {BENCHMARKS[name].__doc__}", flush=True)
            try:
                figures[name] = list(BENCHMARKS[name](bench))
            except NotMeasuredError as error:
                note(f"NOT MEASURED: {error}")
                bench.show_crashes()
            if name not in figures or not all(figure.is_met for figure in figures[name]):
                missed.append(name)
    print(f"\n{markdown_table(figures)}\n\n{machine}. It took {monotonic() - began:.0f} s.")
    if arguments.quick:
        print("This was a quick run, so its figures mean nothing.")
        return int(len(figures) < len(arguments.names or BENCHMARKS))
    print(f"MISSED: {', '.join(missed)}" if missed else "Every target was met.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
