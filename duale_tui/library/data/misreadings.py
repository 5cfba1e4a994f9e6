"""Refuses a statement that SQLite would run to a wrong result.

SQLite takes the text "1,5" for 1 and "2024-03-01" for 2024, holds "9" greater than "10", and holds any text greater
than any number. Its authorizer tells which columns a statement reads, through any subquery, and `Statement` tells how
each is used. A doubtful column may be used only in the few ways that are known to be sound, so a way that is not
foreseen is refused.
"""

import re
from collections.abc import Sequence

from duale_tui.library.data.model import DataColumn, Doubt, QueryError
from duale_tui.library.data.numbers import FRACTIONS, is_missing
from duale_tui.library.data.statement import Mention, Statement

_ARITHMETIC = {"+", "-", "*", "/", "%"}
_ORDERING = {"<", ">", "<=", ">=", "between"}
_EQUALITY = {"=", "==", "<>", "!=", "in", "is", "like", "glob"}
_COMPARISONS = (_ORDERING | _EQUALITY) - {"like", "glob"}
_AGGREGATES = {"sum", "total", "avg", "min", "max"}
_DATE_FUNCTIONS = {"date", "datetime", "julianday", "strftime", "unixepoch"}
_TEXT_FUNCTIONS = {"strftime", "substr", "substring", "date", "datetime", "time"}
_KEEP_THE_TYPE = {"min", "max", "date", "datetime", "time", "coalesce", "ifnull", "lag", "lead"}
"""What these return can be misread just as their argument can."""
_ISO = {
    "DATE": re.compile(r"\d{4}(?:-\d\d){0,2}(?: [\d:.]+)?|"),
    "TIME": re.compile(r"\d\d:\d\d(?::\d\d)?|"),
}
_ISO["DATETIME"] = _ISO["DATE"]
_SQL_NUMBER = re.compile(r"[-+]?\d*\.?\d+")
_ISO_MONTH = re.compile(r"\d{4}-\d\d")
_HOW_TO_COMPUTE = {
    "DATE": "Use julianday() on it.",
    "DATETIME": "Use julianday() on it.",
    "TIME": "For hours, use 24 * (julianday(it) - julianday('00:00')).",
}


def check(statement: Statement, columns: Sequence[DataColumn], results: Sequence[str]) -> None:
    """Raise `QueryError` if it would misread a column that it reads. `results` names its own columns."""
    for function, first_argument, mention in statement.calls(_TEXT_FUNCTIONS, results):
        _check_text_result(function, first_argument, mention)
    for column in columns:
        mentions = statement.mentions(column.name, results)
        if column.doubt and (statement.hides_names() or not all(_is_sound(each, column.doubt) for each in mentions)):
            raise QueryError(
                f"{column.name} holds text, so it can be listed but not computed with: {column.doubt.cause}"
            )
        if column.unit_column:
            _check_units(column, mentions, statement, results)
        for mention in mentions:
            if column.is_numeric:
                _check_number(column, mention)
            else:
                _check_text(column, mention)
            if "null" not in statement.words:
                _check_empty_cells(column, mention)
            if column.type in _ISO and mention.function in _KEEP_THE_TYPE:
                _check_not_computed(column, statement.call_round(mention))


def _check_text_result(function: str, first_argument: str, mention: Mention) -> None:
    """To SQLite, the '2024' that strftime() returns is greater than any number."""
    literals = mention.compared_with(_COMPARISONS)
    lacks_zero = first_argument in ("%m", "%d") and any(len(each.text) < 2 for each in literals)
    is_misread = lacks_zero or any(each.kind == "number" for each in literals)
    if is_misread and not mention.neighbours & _ARITHMETIC:  # which makes a number of it
        raise QueryError(f"{function}() gives text, so compare it with text such as '2024' or '03'.")


def _check_units(column: DataColumn, mentions: list[Mention], statement: Statement, results: Sequence[str]) -> None:
    """The units must be told apart once for the column, and again if its sums are themselves added up."""
    is_computed = not all(each.is_listed or each.function == "count" for each in mentions)
    of_aggregates = (
        use for _, argument, use in statement.calls(_AGGREGATES, results) if argument == column.name.lower()
    )
    is_aggregated_again = any(use.function in _AGGREGATES for use in of_aggregates)
    told_apart = sum(each.tells_values_apart for each in statement.mentions(column.unit_column or "", results))
    if is_computed and told_apart < (2 if is_aggregated_again else 1):
        advice = f'Group or filter by "{column.unit_column}".'
        raise QueryError(f"{column.name} cannot be added up or compared as it is. {column.note} {advice}")


def _is_sound(mention: Mention, doubt: Doubt) -> bool:
    """Whether this use of a doubtful column gives what its author means, whatever the figures in it are."""
    is_counted = mention.function == "count" and mention.before[0].syntax == "("
    is_null_test = mention.after[0].syntax == "is" and mention.after[1].syntax == "null"
    if mention.is_listed or is_counted or is_null_test:
        return True
    if mention.neighbours & (_ARITHMETIC | _ORDERING):
        return False
    if doubt.is_spelled_one_way:
        is_key = mention.clause in ("group", "partition", "using") or mention.function == "count"
        return is_key or bool(mention.neighbours & {*_EQUALITY, "case"})
    literals = mention.compared_with(_EQUALITY)
    return bool(literals) and all(literal.text in doubt.words for literal in literals)


def _check_empty_cells(column: DataColumn, mention: Mention) -> None:
    """An empty cell is NULL, which equals nothing and makes NULL of what it is added to."""
    if None not in column.cells:
        return
    is_only_negated = mention.before[1].syntax in ("(", "then", "else") and mention.after[0].syntax not in ("+", "-")
    if mention.clause in ("sum", "total") and mention.neighbours & {"+", "-"} and not is_only_negated:
        raise QueryError(f'A row where {column.name} is empty would be lost. Use coalesce("{column.name}", 0).')
    if any(is_missing(each.text) and each.text not in column.cells for each in mention.compared_with({"=", "=="})):
        raise QueryError(f"The empty cells of {column.name} are NULL. Use IS NULL.")


def _check_number(column: DataColumn, mention: Mention) -> None:
    literals = mention.compared_with(_COMPARISONS)
    texts = [literal.text for literal in literals if not _SQL_NUMBER.fullmatch(literal.text)]
    numbers = [float(literal.text) for literal in literals if _SQL_NUMBER.fullmatch(literal.text)]
    cells = [cell for cell in column.cells if isinstance(cell, int | float)]
    what_it_holds = f"{column.name} holds numbers, such as {cells[0]}"
    # A second argument, such as 'unixepoch', would say what the number means.
    is_given_as_date = mention.function in _DATE_FUNCTIONS and mention.after[0].syntax == ")"
    if is_given_as_date or any(map(_ISO_MONTH.match, texts)):
        raise QueryError(
            f"{what_it_holds}, and not dates. "
            f'If they are a spreadsheet\'s day numbers, the date is date("{column.name}" + 2415018.5).'
        )
    has_figure_as_text = any(re.search(r"(?i)\d|^true$|^false$", text) for text in texts)
    has_letters_to_match = any(re.search(r"[^\W\d_]", each.text) for each in mention.compared_with({"like", "glob"}))
    is_taken_for_percent = column.unit == FRACTIONS and any(number > max(1, *cells) for number in numbers)
    is_taken_for_fraction = column.unit == "%" and any(0 < number < min(1, *cells) for number in numbers)
    if has_figure_as_text or has_letters_to_match or is_taken_for_percent or is_taken_for_fraction:
        raise QueryError(f"{what_it_holds}. Write what you compare it with likewise. {column.note}".strip())


def _check_not_computed(column: DataColumn, mention: Mention) -> None:
    is_cast = column.type in _ISO and mention.function == "cast" and mention.after[1].syntax != "text"
    is_computed = is_cast or mention.neighbours & _ARITHMETIC or mention.function in ("abs", "round")
    if is_computed or any(literal.kind == "number" for literal in mention.compared_with(_ORDERING)):
        advice = _HOW_TO_COMPUTE.get(column.type, "")
        raise QueryError(f"{column.name} holds text, which SQLite would misread as a number here. {advice}".strip())


def _check_text(column: DataColumn, mention: Mention) -> None:
    _check_not_computed(column, mention)
    ordered_by = mention.compared_with(_ORDERING)
    literals = mention.compared_with(_COMPARISONS)
    if column.type in _ISO:
        example = str(next(cell for cell in column.cells if cell))
        # "2024-01-31 09:00:00" is greater than "2024-01-31", so a shorter value is sound only as a period's start.
        is_cut_short = any(len(literal.text) < len(example) for literal in mention.ends_of_periods())
        if is_cut_short or not all(_ISO[column.type].fullmatch(literal.text) for literal in literals):
            raise QueryError(f"{column.name} is written as {example}. Write what you compare it with likewise.")
    is_used_as_date = mention.function in _DATE_FUNCTIONS or any(_ISO_MONTH.match(each.text) for each in ordered_by)
    if column.type == "TEXT" and is_used_as_date:
        odd = next((cell for cell in column.cells if cell and not _ISO_MONTH.match(str(cell))), None)
        if odd:
            raise QueryError(f"{column.name} holds text such as {str(odd)[:40]!r}, which cannot be read as a date.")
