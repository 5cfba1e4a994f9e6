import pytest

from duale_tui.workspace.submission import TRANSITIONS, Phase, Trigger, advance, can_withdraw

STORIES = """
QUEUED      TURN_CAME READY ACCEPTANCE                                ACCEPTED
QUEUED      STOP TURN_CAME                                            WITHDRAWN
QUEUED      REFUSAL                                                   REFUSED
QUEUED      TURN_CAME STOP READY                                      WITHDRAWN
QUEUED      TURN_CAME REFUSAL                                         REFUSED
QUEUED      TURN_CAME NO_REPLY                                        REFUSED
QUEUED      TURN_CAME READY STOP ACCEPTANCE                           ACCEPTED
QUEUED      TURN_CAME READY REFUSAL                                   REFUSED
QUEUED      TURN_CAME READY NO_REPLY                                  UNCONFIRMED
RESENDING   STOP ACCEPTANCE                                           ACCEPTED
RESENDING   REFUSAL                                                   UNCONFIRMED
RESENDING   NO_REPLY                                                  UNCONFIRMED
ELSEWHERE   STOP SENDER_GONE ACCEPTANCE                               ACCEPTED
ELSEWHERE   NO_REPLY                                                  UNCONFIRMED
ELSEWHERE   SENDER_GONE NOT_SENT                                      REFUSED
ELSEWHERE   SENDER_GONE REFUSAL                                       UNCONFIRMED
ELSEWHERE   SENDER_GONE NO_REPLY                                      UNCONFIRMED
ELSEWHERE   SENDER_GONE NEVER_ARRIVED NOT_SENT                        REFUSED
ELSEWHERE   SENDER_GONE NEVER_ARRIVED TAKEN_OVER SENDER_GONE ACCEPTANCE  ACCEPTED
"""


def reachable_from(start):
    found, waiting = set(), [start]
    while waiting:
        if (phase := waiting.pop()) not in found:
            found.add(phase)
            waiting += TRANSITIONS.get(phase, {}).values()
    return found


@pytest.mark.parametrize("story", [" ".join(line.split()) for line in STORIES.strip().splitlines()])
def test_triggers_lead_from_the_first_phase_to_the_last(story):
    first, *triggers, last = story.split()
    phase = Phase[first]
    for trigger in triggers:
        phase = advance(phase, Trigger[trigger])
    assert phase is Phase[last]


def test_only_a_request_that_has_not_left_can_be_withdrawn():
    assert set(filter(can_withdraw, TRANSITIONS)) == {Phase.QUEUED, Phase.PREPARING}


def test_a_request_that_may_have_arrived_earlier_is_never_called_not_sent():
    assert reachable_from(Phase.RESENDING) == {Phase.RESENDING, Phase.ACCEPTED, Phase.UNCONFIRMED}


def test_following_never_leads_to_sending():
    assert not reachable_from(Phase.ELSEWHERE) & {Phase.QUEUED, Phase.PREPARING, Phase.SENDING, Phase.RESENDING}
