"""What a person can say of the cell under the grid's cursor."""

from typing import Any

from textual.screen import Screen

from duale_tui.sdk.errors import UsageError
from duale_tui.tables.cell import Cell
from duale_tui.tables.columns import MAX_QUESTION, ColumnType
from duale_tui.tables.model import MAX_NOTE, Review, Verdict
from duale_tui.tables.tables import Tables
from duale_tui.tables.values import parse_value
from duale_tui.text.cleaning import one_line
from duale_tui.ui.dialogs.dialog import ask
from duale_tui.ui.dialogs.form import LineDialog
from duale_tui.ui.tables.dialogs import type_as_text
from duale_tui.ui.tables.grid import CellGrid
from duale_tui.ui.text.line import Field


class Reviewer:
    def __init__(self, tables: Tables, screen: Screen[Any], grid: CellGrid) -> None:
        self._tables, self._screen, self._grid, self._view = tables, screen, grid, grid.view

    def go_on(self, *, from_here: bool = False) -> None:
        place = self._view.next_to_review(from_here=from_here)
        if place is None:
            self._screen.notify("No answer that is shown is left to review.")
        self._grid.move_to(*(place or (self._view.row, self._view.column)))

    async def accept(self) -> None:
        cell = self._chosen()
        if not cell.has_answer:
            raise UsageError("This cell has no answer to accept. Correct it, or run it again.")
        await self._record(cell, cell.accepted())
        self.go_on()

    async def correct(self) -> None:
        cell = self._chosen()
        column, shown = cell.column, "" if cell.value is None else one_line(cell.text, MAX_QUESTION)

        async def record(text: str) -> bool:
            value = cell.value if text == shown else parse_value(column, text)
            await self._record(cell, cell.vouching_for(value))
            return True

        async def go_on(_: bool) -> None:
            if self._view.is_reviewing:
                self.go_on()
            else:
                self._grid.action_move(0, 0)

        forms = {ColumnType.DATE: "date, such as 2027-03-31", ColumnType.LIST: "list, with ; between its items"}
        wanted = forms.get(column.type) or type_as_text(column)
        text = f"{one_line(self._view.title)}\nType: {wanted}. Leave it blank if the document does not say."
        field = Field(shown, hint="", limit=MAX_QUESTION)
        await ask(self._screen, LineDialog("Correct this cell", "Save", text, field, record), go_on)

    async def flag(self) -> None:
        """The cursor stays, since a note often follows."""
        cell = self._chosen()
        if cell.review.verdict is not Verdict.FLAGGED:
            review = cell.judged(Verdict.FLAGGED)
        else:
            review = cell.accepted() if cell.is_corrected else cell.judged(Verdict.NONE)
        await self._record(cell, review)
        self._grid.action_move(0, 0)

    async def note(self) -> None:
        cell = self._chosen()

        async def record(text: str) -> bool:
            await self._record(cell, cell.review.model_copy(update={"note": text}))
            return True

        field = Field(cell.review.note, hint="", limit=MAX_NOTE)
        await self._screen.app.push_screen(LineDialog("Note", "Save", one_line(self._view.title), field, record))

    async def undo(self) -> None:
        """The earlier review is recorded again, so the log keeps both."""
        view = self._view
        if not view.undoable:
            raise UsageError("There is nothing to undo.")
        key, earlier = view.undoable[-1]
        await self._tables.review(view.table, {key: earlier})
        view.undoable.pop()
        view.relist()
        self._grid.move_to(*(view.place_of(key) or (view.row, view.column)))

    def _chosen(self) -> Cell:
        cell = self._view.cell
        if cell is None or self._view.column < 0:
            raise UsageError("Move to a cell first.")
        if cell.is_denied:
            raise UsageError(f"This row cannot be reviewed: {cell.fault}.")
        if cell.status.is_busy:
            raise UsageError("This cell is being run. Review it when it has ended.")
        return cell

    async def _record(self, cell: Cell, review: Review) -> None:
        await self._tables.review(self._view.table, {cell.key: review})
        self._view.undoable.append((cell.key, cell.review))
