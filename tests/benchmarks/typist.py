"""Key-to-paint: types at random intervals, never waiting for the app, and times each key until it is read back."""

import random
from dataclasses import dataclass
from itertools import count
from statistics import mean
from time import monotonic

from tests.benchmarks.bench import CLEAR_LINE
from tests.benchmarks.figures import centile, note, spread
from tests.benchmarks.load import STAMP, stamp_age
from tests.benchmarks.terminal import Cost, NotPaintedError

KEYS_PER_SECOND = 20
KEYS_FOR_A_P99 = 300
KEYS_PER_DRAFT = 90
"""As many as fit on the composer's first line."""
WATCH_SECONDS = 2
DRAIN_SECONDS = 10

# Each key is an ideograph that is typed once, and that nothing else on the screen uses.
_FIRST_KEY, _LAST_KEY = "\u4e00", "\u9fff"
_KEY_OR_STAMP = f"{STAMP}|[{_FIRST_KEY}-{_LAST_KEY}]"


@dataclass(frozen=True)
class Typing:
    waits: list[float]
    """Milliseconds for each key. One that was never painted counts with its wait so far."""
    unanswered: int
    delta_waits: list[float]
    cost: Cost
    cost_without_keys: Cost

    @property
    def p99(self):
        return centile(self.waits, 0.99)

    def show(self, title):
        doubts = [f"{self.unanswered} never painted"] * bool(self.unanswered)
        doubts += ["too few for a p99"] * (len(self.waits) < KEYS_FOR_A_P99)
        note(f"{title}: keys {', '.join([spread(self.waits), *doubts])}")
        note(f"  {self.cost}; CPU {self.cost_without_keys.cpu:.0f}% with nobody typing")


@dataclass(frozen=True)
class Paging:
    waits: list[float]
    cpu_a_page: float
    """Milliseconds."""

    @classmethod
    def of(cls, parts):
        """Join parts that have as many pages each."""
        return cls([wait for part in parts for wait in part.waits], mean(part.cpu_a_page for part in parts))

    @property
    def p99(self):
        return centile(self.waits, 0.99)

    def __str__(self):
        return f"a page {spread(self.waits)}, and {self.cpu_a_page:.1f} ms of CPU"


def turn_pages(terminal, key, leads, pages):
    """Time each page until text that is new has been painted, for each lead that `corpus.numbered` was given."""
    pattern, seen, waits = f"({'|'.join(leads)})[0-9]{{5}}", set(), []

    def rest(seconds):
        seen.update(match[0] for match, _ in terminal.sightings(pattern, seconds))

    terminal.press(key)  # the first page only shows what is on screen
    rest(1)
    cpu = terminal.cpu_seconds()
    for _ in range(pages):
        pressed_at, missing = terminal.press(key), set(leads)
        for match, read_at in terminal.sightings(pattern, DRAIN_SECONDS):
            if match[0] not in seen:
                missing.discard(match[1])
            seen.add(match[0])
            if not missing:
                waits.append((read_at - pressed_at) * 1000)
                break
        else:
            raise NotPaintedError(f"Page {len(waits) + 2} was not painted in {DRAIN_SECONDS} s.")
        rest(1 / KEYS_PER_SECOND)
    return Paging(waits, (terminal.cpu_seconds() - cpu) / pages * 1000)


def type_for(terminal, seconds):
    rng, sent, waits, delta_waits = random.Random(1), [], [], {}

    def watch(duration):
        for match, read_at in terminal.sightings(_KEY_OR_STAMP, duration):
            if match[1] is None:
                # A key that was cleared from the draft before any frame showed it is answered by a later one.
                answered = sent[len(waits) : ord(match[0]) - ord(_FIRST_KEY) + 1]
                waits.extend((read_at - sent_at) * 1000 for sent_at in answered)
            elif match[0] not in earlier_stamps:
                delta_waits.setdefault(match[0], stamp_age(match, read_at))

    terminal.pause(1)  # for the last of the setting up to reach the journal
    meter = terminal.meter()
    earlier_stamps = {match[0] for match, _ in terminal.sightings(STAMP, WATCH_SECONDS)}
    cost_without_keys, meter = meter(), terminal.meter()
    for turn in count(1):
        if turn % (KEYS_PER_DRAFT + 1):
            sent.append(terminal.press(chr(ord(_FIRST_KEY) + len(sent))))
            if len(sent) >= seconds * KEYS_PER_SECOND:
                break
        else:
            terminal.press(CLEAR_LINE)
        watch(rng.uniform(0.2, 1.8) / KEYS_PER_SECOND)
    cost = meter()
    while len(waits) < len(sent) and monotonic() < sent[-1] + DRAIN_SECONDS:
        watch(0.05)
    unanswered = [(monotonic() - sent_at) * 1000 for sent_at in sent[len(waits) :]]
    return Typing(waits + unanswered, len(unanswered), [*delta_waits.values()], cost, cost_without_keys)
