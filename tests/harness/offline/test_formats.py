import csv
import json
from xml.etree import ElementTree

import pytest
import yaml
from pydantic import BaseModel

from duale_tui.sdk.requests import SchemaFormat
from tests.harness.offline.mock import open_mock
from tests.library.files import write

SENTENCE = 'The "fee" is <b>5</b> & due, in 30 days.'


@pytest.mark.parametrize(
    ("name", "passage"),
    [
        ("json", lambda text: json.loads(text)["passages"][0]["text"]),
        ("yaml", lambda text: yaml.safe_load(text)["passages"][0]["text"]),
        ("xml", lambda text: ElementTree.fromstring(text).findtext("passage")),
        ("csv", lambda text: next(csv.DictReader(text.splitlines()))["text"]),
        (
            "html",
            lambda text: "".join(
                ElementTree.fromstring(f"<a>{text}<hr/></a>".replace("<hr>", "")).find("blockquote/p").itertext()
            ),
        ),
        ("text", lambda text: text.split("\n\n")[1].strip("“”")),
    ],
)
async def test_a_quotation_survives_each_format(tmp_path, name, passage):
    async with open_mock(write(tmp_path, {"a.txt": SENTENCE})) as ask:
        assert passage((await ask("When is the fee due?", response_format=name)).answer) == SENTENCE


async def test_a_document_puts_no_formula_in_csv_and_no_picture_in_html(tmp_path):
    files = {
        "=a.md": "## +Fees\n\n=SUM(A1) is the fee. ![fee](http://localhost/a.png) <img src=http://localhost/b.png>"
    }
    async with open_mock(write(tmp_path, files)) as ask:
        _, row = csv.reader((await ask("What is the fee?", response_format="csv")).answer.splitlines())
        html = (await ask("What is the fee?", response_format="html")).answer
    assert [cell[:2] for cell in row] == ["'=", "'+", "'="]
    assert "is the fee" in html
    assert "<img" not in html


async def fill(ask, instruction, model):
    return (await ask(instruction, response_format=SchemaFormat(json_schema=model.model_json_schema()))).outcome


async def test_a_list_in_a_schema_gets_an_item_for_each_passage(ask):
    class Clause(BaseModel):
        number: str
        title: str
        text: str
        source: str

    class Clauses(BaseModel):
        clauses: list[Clause]

    clauses = (await fill(ask, "List the contract's termination clauses", Clauses)).result.validated_data["clauses"]
    assert len(clauses) == 6
    assert clauses[2] == {
        "number": "9.3",
        "title": "For insolvency",
        "text": "Either party may terminate the contract at once if the other becomes insolvent or stops trading.",
        "source": "supplier-contract.md",
    }


async def test_fields_are_looked_up_by_name_and_the_unknown_left_null(ask):
    class Terms(BaseModel):
        payment_days: int
        initial_term_months: int
        insurance_amount: float
        governing_law: str
        parking_spaces: int | None
        mascot: str | None
        is_fair: bool | None

    data = (await fill(ask, "Summarize the supplier contract.", Terms)).result.validated_data
    assert "Ireland" in data.pop("governing_law")
    assert data == {
        "payment_days": 45,
        "initial_term_months": 36,
        "insurance_amount": 5_000_000,
        "parking_spaces": None,
        "mascot": None,
        "is_fair": None,
    }


async def test_a_required_value_that_the_documents_lack_fails_the_task(ask):
    class Verdict(BaseModel):
        risk_score: int

    problem = (await fill(ask, "Summarize the supplier contract.", Verdict)).data
    assert problem.error_code == "ANSWER_FORMAT_INVALID"
    assert "risk_score" in problem.detail


async def test_a_schema_that_refers_to_itself_is_filled_to_a_small_depth(ask):
    class Node(BaseModel):
        summary: str
        items: list["Node"] = []

    data = (await fill(ask, "When are invoices payable?", Node)).result.validated_data
    assert "45 days" in data["summary"]
