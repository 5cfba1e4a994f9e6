"""The opt-in run on a real model grades as it says."""

import json

from tests.benchmarks import answers
from tests.harness.chat.server import model_server, refusing, saying

CLAUSE = "This lease expires on the last day of the seventh harvest."


async def test_each_cell_is_graded_and_counted(tmp_path, capsys):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/lease.md").write_text(f"# Lease\n\n{CLAUSE}\n")
    line = {"question": "Term?", "document": "lease.md", "scope": "document", "category": "term"}
    lines = [line | {"answers": [CLAUSE] * (number < 3), "number": number} for number in range(6)]
    (tmp_path / "questions.jsonl").write_text("\n".join(map(json.dumps, lines)))
    (tmp_path / "plain.json").write_text('{"term": "When does it run out?"}')
    answerable = saying('It "expires on the last day of the seventh harvest".'), saying("NONE"), saying("In May.")
    async with model_server(*answerable, saying("NONE"), saying("In May."), refusing(402)) as server:
        words = [str(tmp_path), "--wordings", str(tmp_path / "plain.json"), "--model", "m", "--model-url", server.url]
        await answers.run(answers.parse(words), tmp_path / "data")
    assert "When does it run out?" in str(server.requests[0])
    assert capsys.readouterr().out.splitlines()[-3:] == [
        "Of 3 answerable: 1 right, 1 wrong, 1 falsely silent, 0 unsettled",
        "Of 3 silent: 1 right, 1 wrong, 0 falsely silent, 1 unsettled",
        "500 tokens in, 50 out",
    ]
