"""The life of one submission in one process, as a transition table with no I/O. `phases.py` does each phase's work.

A Task that this process sends begins QUEUED, or RESENDING if an earlier try may have arrived. One that it only follows
begins ELSEWHERE, or ACCEPTED if that is already known. Three rules shape the table:

- A Task is called Not sent (WITHDRAWN or REFUSED) only if no backend can have it. So once a request may have left,
  a Stop no longer withdraws it, and a failure leaves it UNCONFIRMED unless the backend itself refused that one try.
- Only one process may send a Task or call it Not sent: the one that has claimed it, by writing itself in the journal
  as its owner.
- No row leads from following to sending: only the user sends a Task again.
"""

from enum import Enum, auto


class Phase(Enum):
    QUEUED = auto()
    """It waits for a free place, or for its parent to be accepted."""
    PREPARING = auto()
    """Its turn has come. Its backend is being opened and its files uploaded, and the request has not left."""
    SENDING = auto()
    RESENDING = auto()
    """The user asked for another try, and an earlier one may have arrived."""
    ELSEWHERE = auto()
    """Another process holds its claim, and is still to send it."""
    LOOKING_UP = auto()
    """No process is sending it, and only its backend can tell whether it arrived."""
    ABANDONED = auto()
    """It never arrived. This process tries to claim it, in order to record that."""
    ACCEPTED = auto()
    UNCONFIRMED = auto()
    """It may have arrived. The user sees Outcome not seen."""
    WITHDRAWN = auto()
    REFUSED = auto()


class Trigger(Enum):
    TURN_CAME = auto()
    READY = auto()
    STOP = auto()
    ACCEPTANCE = auto()
    REFUSAL = auto()
    """This try certainly had no effect."""
    NO_REPLY = auto()
    """This try may have had an effect."""
    SENDER_GONE = auto()
    NEVER_ARRIVED = auto()
    NOT_SENT = auto()
    """The journal records it as Not sent."""
    TAKEN_OVER = auto()
    """Another process has claimed it, or has done something with it since."""


TRANSITIONS: dict[Phase, dict[Trigger, Phase]] = {
    Phase.QUEUED: {
        Trigger.TURN_CAME: Phase.PREPARING,
        Trigger.STOP: Phase.WITHDRAWN,
        Trigger.REFUSAL: Phase.REFUSED,
    },
    Phase.PREPARING: {
        Trigger.READY: Phase.SENDING,
        Trigger.STOP: Phase.WITHDRAWN,
        Trigger.REFUSAL: Phase.REFUSED,
        Trigger.NO_REPLY: Phase.REFUSED,  # only an upload can be in doubt here, since the request has not left
    },
    Phase.SENDING: {
        Trigger.ACCEPTANCE: Phase.ACCEPTED,
        Trigger.REFUSAL: Phase.REFUSED,
        Trigger.NO_REPLY: Phase.UNCONFIRMED,
    },
    Phase.RESENDING: {
        Trigger.ACCEPTANCE: Phase.ACCEPTED,
        Trigger.REFUSAL: Phase.UNCONFIRMED,
        Trigger.NO_REPLY: Phase.UNCONFIRMED,
    },
    Phase.ELSEWHERE: {
        Trigger.SENDER_GONE: Phase.LOOKING_UP,
        Trigger.REFUSAL: Phase.UNCONFIRMED,
        Trigger.NO_REPLY: Phase.UNCONFIRMED,
    },
    Phase.LOOKING_UP: {
        Trigger.ACCEPTANCE: Phase.ACCEPTED,
        Trigger.NOT_SENT: Phase.REFUSED,
        Trigger.NEVER_ARRIVED: Phase.ABANDONED,
        Trigger.REFUSAL: Phase.UNCONFIRMED,
        Trigger.NO_REPLY: Phase.UNCONFIRMED,
    },
    Phase.ABANDONED: {
        Trigger.NOT_SENT: Phase.REFUSED,
        Trigger.TAKEN_OVER: Phase.ELSEWHERE,
    },
}
"""A phase that has no row is final."""


def advance(phase: Phase, trigger: Trigger) -> Phase:
    """Return the next phase. A trigger that the table lacks changes nothing, as a Stop does once a request has left."""
    return TRANSITIONS.get(phase, {}).get(trigger, phase)


def can_withdraw(phase: Phase) -> bool:
    return advance(phase, Trigger.STOP) is Phase.WITHDRAWN
