from datetime import timedelta

import pytest

from duale_tui.sdk.deadlines import deadline_instant, parse_deadline
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.problems import FieldProblem, Problem
from duale_tui.sdk.requests import MAX_INSTRUCTION, build_request, check_stop_reason
from tests.clocks import START


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90),
        (" 10 MIN ", 600),
        ("1h30m", 5400),
        ("1.5 hours", 5400),
        ("365d", 365 * 86400),
        ("2030-01-07T10:00:00Z", 3600),
        ("2030-01-07t11:00:00+01:00", 3600),
        ("2030-01-07 09:00:01z", 1),
    ],
)
def test_a_deadline_is_a_duration_or_an_instant(text, seconds):
    instant = deadline_instant(parse_deadline(text), START)
    assert (instant - START, instant.utcoffset()) == (timedelta(seconds=seconds), timedelta(0))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        *((text, "Cannot read") for text in ("", "soon", "30", "-5m", "10ms", "1,5h", "3 months", "9" * 5000 + "s")),
        ("0s", "already passed"),
        ("2030-01-07T09:00:00Z", "already passed"),
        ("0001-01-01T00:00:00+23:00", "already passed"),
        ("2030-01-08", "no time zone"),
        ("366d", "more than 365 days"),
        ("999999999d", "more than 365 days"),
        ("9999-12-31T23:59:59-23:00", "more than 365 days"),
    ],
    ids=lambda text: text[:30],
)
def test_a_deadline_that_cannot_be_used_says_why(text, words):
    with pytest.raises(UsageError, match=words):
        deadline_instant(parse_deadline(text), START)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"instruction": " \n"}, "^The instruction is blank.$"),
        ({"instruction": "x" * (MAX_INSTRUCTION + 1)}, "100,001 characters; the limit is 100,000"),
        ({"instruction": "a\0"}, "NUL"),
        ({"instruction": "a\udcff"}, "not UTF-8"),
        ({"task_id": "short"}, "10 to 128"),
        ({"task_id": "long-enough\n"}, "10 to 128"),
        ({"parent_task_id": "../../elsewhere"}, "10 to 128"),
        ({"priority": "urgent"}, "priority: .*'standard' or 'fast'"),
        ({"routing_policy": {"target_accuracy": 2}}, "routing_policy.target_accuracy"),
        ({"routing_policy": {"accuracy": 1}}, "routing_policy.accuracy"),
    ],
)
def test_a_bad_request_names_its_fault(fields, words):
    with pytest.raises(UsageError, match=words):
        build_request(**{"instruction": "Summarize", "deadline": START} | fields)


def test_the_longest_instruction_is_kept_exactly():
    instruction = " \x1b" + "é" * (MAX_INSTRUCTION - 2)
    assert build_request(instruction=instruction, deadline=START, task_id=None).instruction == instruction


def test_a_stop_reason_has_a_limit():
    assert check_stop_reason("x" * 500) == "x" * 500
    with pytest.raises(UsageError, match="limit is 500"):
        check_stop_reason("x" * 501)


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({}, "Fix the cause, then run it again."),
        ({"retryable": True}, "Run it again."),
        ({"owner_action_required": True}, "The Tenant's owner has to act before this can work."),
        ({"error_code": "SERVICE_UNAVAILABLE"}, "Try again later."),
        ({"error_code": "SERVICE_UNAVAILABLE", "advice": "Wait 7 s."}, "Wait 7 s."),
    ],
)
def test_a_problem_gives_its_code_detail_request_and_next_step(fields, ending):
    known = {"title": "", "status": 400, "detail": "Bad.", "error_code": "NEW", "request_id": "r-1"}
    problem = Problem(**known | fields, errors=[FieldProblem(field="deadline", message="past")])
    assert str(problem) == f"{problem.error_code}: Bad. deadline: past (request r-1) {ending}"
