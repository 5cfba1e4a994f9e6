"""`duale-tui score`."""

import os
from argparse import Namespace
from collections import Counter

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.session import open_session, without_tools
from duale_tui.config.settings import Settings
from duale_tui.files import typed_path
from duale_tui.sdk.errors import UsageError
from duale_tui.tables.score import Grade, KnownAnswers, Score, known_in_file, known_in_table, score
from duale_tui.tables.table import Table
from duale_tui.tables.tables import Tables


async def main(arguments: Namespace, settings: Settings) -> Exit:
    if not 0 <= arguments.at_least <= 100:
        raise UsageError("--at-least takes a percentage from 0 to 100.")
    async with open_session(without_tools(settings)) as workspace:
        tables = Tables(workspace)
        table = await tables.named(arguments.table)
        await tables.survey(table)
        known = await _known(tables, table, arguments.against)
    result = score(table, known, settings.prices)
    for remark in known.remarks:
        console.remark(remark)
    if arguments.json:
        _print_json(table, result)
    else:
        for line in (*map(str, result.differences), *([""] if result.differences else []), *result.lines()):
            console.line(line)
    return Exit.OK if result.percent >= arguments.at_least else Exit.FAILED


async def _known(tables: Tables, table: Table, against: str) -> KnownAnswers:
    if os.path.isfile(typed_path(against)):  # noqa: ASYNC240, PTH113 - Path.is_file raises for a name that is too long
        return await known_in_file(table, typed_path(against))
    try:
        other = await tables.named(against)
    except UsageError:
        raise UsageError(f"There is no file or table {against[:140]!r}. See duale-tui list --tables.") from None
    await tables.survey(other)
    return known_in_table(table, other)


def _print_json(table: Table, result: Score) -> None:
    for document, cell, grade, known in result.differences:
        fields = {"document": document, "column": cell.column.name, "grade": grade}
        console.json_line({**fields, "known": known, "given": cell.model_value, "task_id": cell.task_id})
    for name, grades in result.by_column.items():
        console.json_line({"column": name, **_counts(grades)})
    usage = result.usage
    spent = {
        "input_tokens": usage.input_tokens if usage else None,
        "output_tokens": usage.output_tokens if usage else None,
        "tokens_estimated": bool(usage and usage.estimated),
        "cost": result.cost,
        "currency": result.currency or None,
    }
    console.json_line({"table": table.name, **_counts(result.grades), "percent": round(result.percent, 2), **spent})


def _counts(grades: Counter[Grade]) -> dict[str, int]:
    return {"compared": grades.total(), **{grade.value: grades[grade] for grade in Grade}}
