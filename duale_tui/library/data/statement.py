"""Refuses a statement that SQLite would run to a wrong result.

SQLite takes the text "1,5" for 1 and "2024-03-01" for 2024, holds "9" greater than "10", and holds any text greater
than any number. Its authorizer tells which columns a statement reads, through any subquery. How each is used is read
here, from the words round each mention of its name or of an alias. A doubtful column may be used only in the few ways
that are known to be sound, so a way that is not foreseen is refused.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from duale_tui.library.data.model import DataColumn, Doubt, QueryError
from duale_tui.library.data.numbers import FRACTIONS, is_missing

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/) | (?P<text>'(?:[^']|'')*') | (?P<number>\d+\.?\d*(?!\w))
      | (?P<name>"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\]) | (?P<word>\w+) | (?P<sign><>|[<>!=]=|->>?|\|\||\S)""",
    re.VERBOSE | re.DOTALL,
)
_CLAUSES = {"select", "from", "where", "group", "having", "order", "limit", "on", "using", "partition", "with"}
_ARITHMETIC = {"+", "-", "*", "/", "%"}
_ORDERING = {"<", ">", "<=", ">=", "between"}
_EQUALITY = {"=", "==", "<>", "!=", "in", "is", "like", "glob"}
_COMPARISONS = (_ORDERING | _EQUALITY) - {"like", "glob"}
_DATE_FUNCTIONS = {"date", "datetime", "julianday", "strftime", "unixepoch"}
_TEXT_FUNCTIONS = {"strftime", "substr", "substring", "date", "datetime", "time"}
_KEEP_THE_TYPE = {"min", "max", "date", "datetime", "time", "coalesce", "ifnull", "lag", "lead"}
"""What these return can be misread just as their argument can."""
_SUMMARISING = {"where", "group", "order", "join", "distinct", "over", "count", "sum", "total", "avg", "min", "max"}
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


class _Token(NamedTuple):
    kind: str
    text: str
    """Without its quotation marks, and in lower case unless it is a string."""
    clause: str = ""
    """The keyword of the clause that it stands in, or the name of the function whose argument it is."""

    @property
    def syntax(self) -> str:
        """Its text if it may be a keyword or a sign, so that a column called "order" is not taken for one."""
        return self.text if self.kind in ("word", "sign") else ""


_NOTHING = _Token("", "")


class _Mention(NamedTuple):
    start: int
    clause: str
    before: list[_Token]
    after: list[_Token]
    """Both begin with the nearest token, and have no NOT."""

    @property
    def neighbours(self) -> set[str]:
        return {self.before[0].syntax, self.after[0].syntax}

    @property
    def function(self) -> str:
        """The function that it is a whole argument of, if any."""
        return self.clause if self.before[0].syntax in ("(", ",", "distinct") and self.clause not in _CLAUSES else ""

    @property
    def alias(self) -> str | None:
        name = self.after[1] if self.after[0].syntax == "as" else self.after[0]
        return name.text if self.is_listed and name.kind in ("word", "name") and name.syntax != "from" else None

    @property
    def is_listed(self) -> bool:
        """Whether it is a whole item of a SELECT's list."""
        is_last = self.after[0].syntax in (",", "from", "as")
        has_bare_alias = self.after[0].kind in ("word", "name") and self.after[1].syntax in (",", "from")
        starts_item = self.before[0].syntax in ("select", "distinct", ",")
        return self.clause == "select" and starts_item and (is_last or has_bare_alias)

    @property
    def tells_values_apart(self) -> bool:
        """Whether it groups or joins rows by the column, or picks one of its values."""
        is_key = self.clause in ("group", "partition", "on", "using")
        picks_one = bool(self.neighbours & {"=", "==", "like", "case"}) or len(self.compared_with({"in"})) == 1
        return is_key or picks_one or self.function in ("upper", "lower", "trim")

    def compared_with(self, operators: set[str]) -> list[_Token]:
        """Return the literals that one of the operators sets it against."""
        found = []
        for operator, *rest in (self.before, self.after):
            if operator.syntax not in operators:
                continue
            if operator.syntax == "in":
                end = next((index for index, token in enumerate(rest) if token.syntax == ")"), len(rest))
                found += rest[1:end:2]
            else:
                found += rest[:3:2] if operator.syntax == "between" else rest[:1]
        return [token for token in found if token.kind in ("text", "number")]

    def ends_of_periods(self) -> list[_Token]:
        """Return the strings that it must equal, or that it may reach and not pass."""
        operator, *rest = self.after
        bounds = {"between": rest[2:3], "<=": rest[:1], ">": rest[:1]}.get(operator.syntax, [])
        return [token for token in [*bounds, *self.compared_with({"=", "in"})] if token.kind == "text" and token.text]


class Statement:
    def __init__(self, sql: str) -> None:
        self.sql = sql
        self._tokens = list(_tokens(sql))

    @property
    def words(self) -> set[str]:
        return {token.text for token in self._tokens if token.kind in ("word", "name")}

    @property
    def only_lists_rows(self) -> bool:
        return not any(token.syntax in _SUMMARISING for token in self._tokens)

    @property
    def divides_by_whole_number(self) -> bool:
        """Whether it may mean to drop a remainder, as "(month + 2) / 3" does."""
        return any(sign.syntax == "/" and divisor.text.isdigit() for sign, divisor in pairwise(self._tokens))

    def with_exact_division(self) -> str:
        """SQLite makes 0 of 1 / 2."""
        return _TOKEN.sub(lambda token: "* 1.0 /" if token[0] == "/" else token[0], self.sql)

    def with_strict_names(self) -> str:
        """SQLite takes an unknown name in double quotes for a string, and one in backticks for a mistake."""

        def requoted(token: re.Match[str]) -> str:
            if not token[0].startswith('"') or token.lastgroup != "name":
                return token[0]
            return "`" + _unquoted(token[0]).replace("`", "``") + "`"

        return _TOKEN.sub(requoted, self.sql)

    def check(self, columns: Sequence[DataColumn], results: Sequence[str]) -> None:
        """Raise `QueryError` if it would misread a column that it reads. `results` names its own columns."""
        for index, token in enumerate(self._tokens):
            if token.syntax in _TEXT_FUNCTIONS and self._at(index + 1).syntax == "(":
                self._check_text_result(index, results)
        for column in columns:
            mentions = self._mentions(column.name, results)
            if column.doubt and (self._hides_names() or not all(_is_sound(each, column.doubt) for each in mentions)):
                cause = column.doubt.cause
                raise QueryError(f"{column.name} holds text, so it can be listed but not computed with: {cause}")
            if column.unit_column and not all(each.is_listed or each.function == "count" for each in mentions):
                self._require_unit(column, results)
            for mention in mentions:
                if column.is_numeric:
                    _check_number(column, mention)
                else:
                    _check_text(column, mention)
                if "null" not in self.words:
                    _check_empty_cells(column, mention)
                if column.type in _ISO and mention.function in _KEEP_THE_TYPE:
                    _check_not_computed(column, self._call_round(mention))

    def _check_text_result(self, index: int, results: Sequence[str]) -> None:
        """To SQLite, the '2024' that strftime() returns is greater than any number."""
        call = self._mention_at(index, self._closing(index + 2))
        for mention in [call, *(self._mentions(call.alias, results) if call.alias else ())]:
            literals = mention.compared_with(_COMPARISONS)
            lacks_zero = self._at(index + 2).text in ("%m", "%d") and any(len(each.text) < 2 for each in literals)
            is_misread = lacks_zero or any(each.kind == "number" for each in literals)
            if is_misread and not mention.neighbours & _ARITHMETIC:  # which makes a number of it
                raise QueryError(f"{self._tokens[index].text}() gives text, so compare it with text: '2024' or '03'.")

    def _call_round(self, mention: _Mention) -> _Mention:
        """Return the call that `mention` is the first argument of."""
        return self._mention_at(mention.start - 2, self._closing(mention.start))

    def _closing(self, inside: int) -> int:
        """Return where the bracket that is open at `inside` closes."""
        depth = 1
        for index in range(inside, len(self._tokens)):
            depth += {"(": 1, ")": -1}.get(self._tokens[index].syntax, 0)
            if not depth:
                return index
        return len(self._tokens)

    def _require_unit(self, column: DataColumn, results: Sequence[str]) -> None:
        if not any(each.tells_values_apart for each in self._mentions(column.unit_column or "", results)):
            advice = f'Group or filter by "{column.unit_column}".'
            raise QueryError(f"{column.name} cannot be added up or compared as it is. {column.note} {advice}")

    def _mentions(self, name: str, results: Sequence[str]) -> list[_Mention]:
        """Return the places where a column is used, under its own name, an alias, or its position in the result."""
        names, mentions = [name.lower()], []
        for each in names:  # it grows as aliases are found
            for index, token in enumerate(self._tokens):
                if self._name_at(index, results) != each:
                    continue
                mention = self._mention_at(index, index)
                is_the_alias_itself = token.clause == "select" and mention.before[0].kind in ("word", "name")
                is_the_alias_itself &= mention.before[0].syntax not in ("select", "distinct", "when", "then", "else")
                if mention.after[0].syntax == "(" or (is_the_alias_itself and mention.after[0].syntax in (",", "from")):
                    continue
                mentions.append(mention)
                if mention.alias and mention.alias not in names:
                    names.append(mention.alias)
        return mentions

    def _name_at(self, index: int, results: Sequence[str]) -> str | None:
        token = self._tokens[index]
        if self._is_position(index):
            return results[int(token.text) - 1].lower() if 0 < int(token.text) <= len(results) else None
        is_a_table = token.clause == "from" or self._at(index + 1).syntax == "."
        return token.text if token.kind in ("word", "name") and not is_a_table else None

    def _is_position(self, index: int) -> bool:
        token = self._tokens[index]
        is_item = token.clause in ("order", "group") and self._at(index - 1).syntax in ("by", ",")
        return is_item and token.kind == "number" and token.text.isdigit()

    def _mention_at(self, index: int, last: int) -> _Mention:
        start = index - 2 if self._at(index - 1).syntax == "." else index
        before, after = self._tokens[:start][::-1], self._tokens[last + 1 :]
        before, after = (
            [token for token in side if token.syntax != "not"] + [_NOTHING] * 3 for side in (before, after)
        )
        return _Mention(start, self._at(index).clause, before, after)

    def _hides_names(self) -> bool:
        """Whether a column may go on under a name that cannot be traced to it from here."""
        selects = [index for index, token in enumerate(self._tokens) if token.syntax == "select"]
        for index, token in enumerate(self._tokens):
            is_compound = token.syntax in ("union", "intersect", "except")
            names_columns = token.syntax == "(" and token.clause == "with" and self._at(index - 1).syntax != "as"
            is_value = index in selects[1:] and self._at(index - 1).syntax == "("
            is_value &= self._at(index - 2).syntax not in ("from", "join", "in", "as", "exists")
            if is_compound or names_columns or is_value or (len(selects) > 1 and self._is_position(index)):
                return True
        return False

    def _at(self, index: int) -> _Token:
        return self._tokens[index] if 0 <= index < len(self._tokens) else _NOTHING


def _tokens(sql: str) -> Iterator[_Token]:
    clauses, previous = [""], _NOTHING  # one clause for each bracket that is open
    for found in _TOKEN.finditer(sql):
        kind, text = found.lastgroup or "", found[0]
        if kind == "comment":
            continue
        text = _unquoted(text) if kind in ("text", "name") else text
        token = _Token(kind, text if kind == "text" else text.lower())
        if token.syntax == ")" and len(clauses) > 1:
            clauses.pop()
        elif token.syntax in _CLAUSES:
            clauses[-1] = token.syntax
        elif token.syntax == "join":
            clauses[-1] = "from"
        yield token._replace(clause=clauses[-1])
        if token.syntax == "(":
            is_call = previous.kind == "word" and (previous.text not in _CLAUSES or previous.text == "using")
            clauses.append(previous.text if is_call else "(")
        previous = token


def _unquoted(text: str) -> str:
    return text[1:-1].replace(text[-1] * 2, text[-1])


def _is_sound(mention: _Mention, doubt: Doubt) -> bool:
    """Whether this use of a doubtful column gives what its author means, whatever the figures in it are."""
    is_counted = mention.function == "count" and mention.before[0].syntax == "("
    is_null_test = mention.after[0].syntax == "is" and mention.after[1].syntax == "null"
    if mention.is_listed or is_counted or is_null_test:
        return True
    if mention.neighbours & (_ARITHMETIC | _ORDERING):
        return False
    if doubt.is_spelled_one_way:
        is_key = mention.clause in ("group", "partition", "using") or mention.function == "count"
        return is_key or bool(mention.neighbours & _EQUALITY)
    literals = mention.compared_with(_EQUALITY)
    return bool(literals) and all(literal.text in doubt.words for literal in literals)


def _check_empty_cells(column: DataColumn, mention: _Mention) -> None:
    """An empty cell is NULL, which equals nothing and makes NULL of what it is added to."""
    if None not in column.cells:
        return
    is_only_negated = mention.before[1].syntax in ("(", "then", "else") and mention.after[0].syntax not in ("+", "-")
    if mention.clause in ("sum", "total") and mention.neighbours & {"+", "-"} and not is_only_negated:
        raise QueryError(f'A row where {column.name} is empty would be lost. Use coalesce("{column.name}", 0).')
    if any(is_missing(each.text) and each.text not in column.cells for each in mention.compared_with({"=", "=="})):
        raise QueryError(f"The empty cells of {column.name} are NULL. Use IS NULL.")


def _check_number(column: DataColumn, mention: _Mention) -> None:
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


def _check_not_computed(column: DataColumn, mention: _Mention) -> None:
    is_cast = column.type in _ISO and mention.function == "cast" and mention.after[1].syntax != "text"
    is_computed = is_cast or mention.neighbours & _ARITHMETIC or mention.function in ("abs", "round")
    if is_computed or any(literal.kind == "number" for literal in mention.compared_with(_ORDERING)):
        advice = _HOW_TO_COMPUTE.get(column.type, "")
        raise QueryError(f"{column.name} holds text, which SQLite would misread as a number here. {advice}".strip())


def _check_text(column: DataColumn, mention: _Mention) -> None:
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
