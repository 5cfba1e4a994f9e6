"""How a figure is summed up and set against its target."""

import math
import statistics


def centile(values, share):
    return sorted(values)[math.ceil(share * len(values)) - 1]


def spread(milliseconds):
    middle, p99 = statistics.median(milliseconds), centile(milliseconds, 0.99)
    return f"p50 {middle:,.0f} ms, p99 {p99:,.0f} ms, worst {max(milliseconds):,.0f} ms of {len(milliseconds)}"


def note(line):
    print(f"  {line}", flush=True)


def at_most(subject, figure, limit, unit=""):
    return _verdict(subject, figure, "at most", limit, unit, figure <= limit)


def at_least(subject, figure, limit, unit=""):
    return _verdict(subject, figure, "at least", limit, unit, figure >= limit)


def _verdict(subject, figure, relation, limit, unit, met):
    shown = f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
    note(f"{'met' if met else 'MISSED':6}  {subject}: {shown}{unit} (target: {relation} {limit:,}{unit})")
    return met
