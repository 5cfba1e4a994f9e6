"""How a statement uses each name, as far as the words round each mention of the name or of an alias show."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/) | (?P<text>'(?:[^']|'')*') | (?P<number>\d+\.?\d*(?!\w))
      | (?P<name>"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\]) | (?P<word>\w+) | (?P<sign><>|[<>!=]=|->>?|\|\||\S)""",
    re.VERBOSE | re.DOTALL,
)
_CLAUSES = {"select", "from", "where", "group", "having", "order", "limit", "on", "using", "partition", "with"}
_SUMMARISING = {"where", "group", "order", "join", "distinct", "over", "count", "sum", "total", "avg", "min", "max"}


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


class Mention(NamedTuple):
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

    def calls(self, functions: set[str], results: Sequence[str]) -> Iterator[tuple[str, str, Mention]]:
        """Yield each use of what one of these functions returns, with the function and its first argument."""
        for index, token in enumerate(self._tokens):
            if token.syntax in functions and self._at(index + 1).syntax == "(":
                call = self._mention_at(index, self._closing(index + 2))
                for mention in [call, *(self.mentions(call.alias, results) if call.alias else ())]:
                    yield token.text, self._at(index + 2).text, mention

    def call_round(self, mention: Mention) -> Mention:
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

    def mentions(self, name: str, results: Sequence[str]) -> list[Mention]:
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

    def _mention_at(self, index: int, last: int) -> Mention:
        start = index - 2 if self._at(index - 1).syntax == "." else index
        before, after = self._tokens[:start][::-1], self._tokens[last + 1 :]
        before, after = (
            [token for token in side if token.syntax != "not"] + [_NOTHING] * 3 for side in (before, after)
        )
        return Mention(start, self._at(index).clause, before, after)

    def hides_names(self) -> bool:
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
