"""Answering a question about earlier Tasks, with Recall."""

import re

from duale_tui.harness.models.model import Call, Reply
from duale_tui.harness.models.offline.answer import Writeup, escaped
from duale_tui.harness.models.offline.quotes import shared_words
from duale_tui.harness.models.offline.request import own_words, query_for
from duale_tui.harness.models.offline.situation import Situation

MAX_RECALLED = 3_000

_VERBS = (
    r"(?:ask|asked|say|said|tell|told|find|found|answer|answered|discuss|discussed|conclude|concluded|learn|learned)"
)
_EARLIER = re.compile(
    r"\b(?:earlier|previous|prior|past|last|other) (?:task|answer|question|conversation)s?\b"
    r"|\b(?:my|our|your) (?:earlier|previous|prior|past) (?:work|research|findings)\b"
    rf"|\b(?:did|have|had) (?:I|we|you) (?:already |ever )?{_VERBS}\b(?: out)?"
    r"|\b(?:I|we|you) (?:already |previously )?(?:asked|said|told|found|answered|discussed|concluded)\b"
    r"|\blast time\b|^recall\b|\bdo you (?:remember|recall)\b|\bremind me what\b",
    re.I,
)
_WHEN = re.compile(r"\b(?:earlier|previously|yesterday|recently|already|today|so far|last week)\b", re.I)


def try_recall(situation: Situation) -> Reply | Writeup | None:
    """Return None if the instruction is not about earlier Tasks."""
    text = own_words(situation.instruction.text)
    if not (_EARLIER.search(text) and ("recall_search" in situation.offered or situation.made("recall_search"))):
        return None
    words = query_for(_WHEN.sub(" ", _EARLIER.sub(" ", text))).split()
    searches = situation.made("recall_search")
    if not searches:
        return Reply("Looking through earlier Tasks.", (Call("recall_search", {"query": " ".join(words)}),))
    # A question about earlier work matches its own words, and those of every such question before it.
    matches = [match for match in searches[0].data.get("matches", []) if not _EARLIER.search(match["instruction"])]
    if not matches:
        subject = f" about *{escaped(' '.join(words))}*" if words else ""
        lead = f"Recall found no earlier Task{subject} under this identity." if searches[0].succeeded else ""
        return Writeup("Nothing recalled", lead, notes=situation.troubles())
    # A Task that was asked about the subject comes before one whose answer only mentions it.
    best, *others = sorted(matches, key=lambda match: -shared_words(match["instruction"], words))
    read = Call("recall_read", {"reference": best["reference"]})
    calls = situation.still_to_make(read)
    if calls:
        return Reply(calls=calls)
    result = situation.reply_to(read)
    blocks = [_shortened(result.text if result and result.succeeded else best["excerpt"])]
    asked = dict.fromkeys(match["instruction"] for match in others if match["instruction"] != best["instruction"])
    if asked:
        blocks += ["### Also asked", "\n".join(f"- {escaped(instruction)}" for instruction in asked)]
    note = "This is earlier work as Recall has it. The documents were not read again."
    return Writeup("From earlier Tasks", "\n\n".join(blocks), notes=[*situation.troubles(), note])


def _shortened(text: str) -> str:
    # It is not set as a block quote, which would present an earlier answer as a document's words.
    if len(text) > MAX_RECALLED:
        text = text[:MAX_RECALLED].rsplit("\n", 1)[0].rstrip() + "\n\n…"
    return re.sub(r"^#+ (.+)", r"**\1**", text, flags=re.MULTILINE)
