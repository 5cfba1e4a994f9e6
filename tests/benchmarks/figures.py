"""A measured figure, and its target if it has one. Each is printed as soon as it is known."""

from typing import NamedTuple


class NotMeasuredError(Exception):
    """The program ended, or did not do the work that was to be timed."""


class Figure(NamedTuple):
    subject: str
    measured: str
    target: str = ""
    is_met: bool = True


def note(line):
    print(f"  {line}", flush=True)


def measured(subject, value, unit):
    return _noted(Figure(subject, _shown(value, unit)))


def at_most(subject, value, limit, unit):
    return _noted(Figure(subject, _shown(value, unit), f"At most {limit:,}{unit}", value <= limit))


def at_least(subject, value, limit, unit):
    return _noted(Figure(subject, _shown(value, unit), f"At least {limit:,}{unit}", value >= limit))


def markdown_table(figures_by_benchmark):
    lines = ["| Benchmark | Figure | Measured | Target |", "|---|---|---|---|"]
    for name, figures in figures_by_benchmark.items():
        lines += [f"| `{name}` | {each.subject} | {each.measured} | {_verdict(each)} |" for each in figures]
    return "\n".join(lines)


def _noted(figure):
    note(f"{figure.subject}: {figure.measured}. {_verdict(figure)}")
    return figure


def _verdict(figure):
    return figure.target if figure.is_met else f"{figure.target}: MISSED"


def _shown(value, unit):
    return f"{value:,.0f}{unit}" if value >= 99.95 else f"{value:.3g}{unit}"
