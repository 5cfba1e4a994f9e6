"""Key-to-paint: types at random intervals, never waiting for the app, and times each key until it is read back."""

import math
import random
from time import monotonic

from tests.benchmarks.figures import note

KEYS_PER_SECOND = 20
KEYS_PER_DRAFT = 90
"""As many as fit on the composer's first line."""
DRAIN_SECONDS = 10
CLEAR_LINE = "\x15"

# Each key is an ideograph that is typed once, and that nothing else on the screen uses.
_FIRST_KEY = ord("\u4e00")
_ANY_KEY = "[\u4e00-\u9fff]"


def key_p99(terminal, keys):
    """Return the milliseconds within which 99 keys in 100 were painted. One that never was counts with its wait."""
    rng, sent, waits = random.Random(1), [], []

    def watch(seconds):
        for match, read_at in terminal.sightings(_ANY_KEY, seconds):
            # A key that was cleared from the draft before any frame showed it is answered by a later one.
            answered = sent[len(waits) : ord(match[0]) - _FIRST_KEY + 1]
            waits.extend(read_at - sent_at for sent_at in answered)

    def rest():
        watch(rng.uniform(0.2, 1.8) / KEYS_PER_SECOND)

    terminal.pause(2)  # for the last of the setting up to reach the journal
    for number in range(keys):
        if number and number % KEYS_PER_DRAFT == 0:
            terminal.press(CLEAR_LINE)
            rest()
        sent.append(terminal.press(chr(_FIRST_KEY + number)))
        rest()
    while len(waits) < keys and monotonic() < sent[-1] + DRAIN_SECONDS:
        rest()
    unanswered = [monotonic() - sent_at for sent_at in sent[len(waits) :]]
    if unanswered:
        note(f"{len(unanswered)} of {keys} keys were never painted")
    return sorted(waits + unanswered)[math.ceil(0.99 * keys) - 1] * 1000
