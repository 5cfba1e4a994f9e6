"""The box below the grid, with as much of the cursor's cell as fits: its doubts, its value and its evidence."""

from collections.abc import Iterator

from rich.cells import cell_len

from duale_tui.tables.cell import HAD_EFFECT, Cell
from duale_tui.tables.columns import ColumnType
from duale_tui.tables.model import CellStatus
from duale_tui.tables.table import row_outcome
from duale_tui.tables.values import without_markup
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.input.keys import keys_of
from duale_tui.ui.tables.view import GridView, heading_of, label_of, short_name
from duale_tui.ui.text.rows import LineView
from duale_tui.ui.text.runs import Run, fit, styled, width_of, wrap_text


class Detail(LineView):
    """It draws its own border. Textual's would have the whole box rendered again for each key."""

    def __init__(self, view: GridView) -> None:
        super().__init__()
        self._view = view

    def on_resize(self) -> None:
        self.draw()

    def draw(self) -> None:
        width, height = self.size
        if width < 12 or height < 3:
            return
        room, rows, cell = width - 4, height - 2, self._view.cell
        title = self._title(cell, room) if cell else ""
        status = self._status(cell, room) if cell else []
        text: list[Run] = []
        for paragraph in self._paragraphs(cell, room * rows) if cell else ():
            if paragraph.text and len(text) < rows:
                lines = wrap_text(paragraph.text, room, rows - len(text))
                text += [paragraph._replace(text=fit(line, room)) for line in lines]
        text += [Run(" " * room)] * (rows - len(text))
        top = styled("╭─", "faint"), Run(title), styled("─" * (width - 3 - cell_len(title)) + "╮", "faint")
        bottom = styled("╰" + "─" * (width - 3 - width_of(status)), "faint"), *status, styled("─╯", "faint")
        self.paint([top, *((styled("│ ", "faint"), run, styled(" │", "faint")) for run in text), bottom])

    def _title(self, cell: Cell, room: int) -> str:
        heading = heading_of(cell.column) if self._view.column >= 0 else ""
        name = short_name(self._view.table.names[cell.row.id], max(room // 2, room - len(heading) - 5))
        return " " + fit(f"{name} · {heading}" if heading else name, room - 2).rstrip() + " "

    def _status(self, cell: Cell, room: int) -> list[Run]:
        row = styled(f" row {self._view.row + 1:,} ", "quiet")
        if self._view.column < 0 or room < 36:
            return [row]
        label = label_of(cell)
        status = [styled(f" {label} ·", label.tone), row]
        with_coverage = [styled(f" {cell.coverage.rstrip('.')} ·", "quiet"), *status]
        return with_coverage if cell.coverage and width_of(with_coverage) <= room else status

    def _paragraphs(self, cell: Cell, most: int) -> Iterator[Run]:
        view = self._view
        if view.column < 0:
            yield Run(one_line(cell.row.path, most))
            yield styled(one_line(row_outcome(view.whole.row_cells(cell.row.id)), most), "quiet")
            return
        if cell.doubts:
            yield styled(one_line(f"Needs review: {', and '.join(cell.doubts)}.", 400), "doubt")
        if not cell.is_completed:
            yield self._progress(cell, most)
        if cell.may_have_had_effect and cell.needs_retry:
            yield styled(HAD_EFFECT, "doubt")
        if cell.review.note:
            yield styled(one_line(f"Note: {cell.review.note}", 400), "active")
        if cell.earlier_text is not None:
            yield styled(one_line(f"Before it was run again: {without_markup(cell.earlier_text[:400])}"), "active")
        yield from _answer(cell, most)
        for note in cell.result.notes if cell.result else ():
            yield styled(one_line(note, 400), "doubt")

    def _progress(self, cell: Cell, most: int) -> Run:
        keys, state = keys_of(self.app), self._view.table.followed.get(cell.key[:2])
        if cell.fault:
            return styled(one_line(cell.fault, most), label_of(cell).tone)
        if state and state.retry:
            return styled(one_line(f"It waits to try again: {state.retry.reason}", most), "doubt")
        if state or cell.status is CellStatus.RUNNING:
            return styled(f"Press {keys['table.open']} to watch it.", "quiet")
        if cell.status is CellStatus.WAITING:
            return styled("It starts when its turn comes.", "quiet")
        return styled(f"It has no answer yet. {keys['table.again']} runs it.", "quiet")


def _answer(cell: Cell, most: int) -> Iterator[Run]:
    is_prose = cell.column.type is ColumnType.PROSE
    text = clean(cell.text[: 2 * most])
    for line in (without_markup(text) if is_prose else text).split("\n"):
        look = "strong" if not is_prose else "quiet" if line.startswith("Source:") else "plain"
        yield styled(" ".join(line.split()), look)
    if cell.is_overruled and cell.is_completed:
        yield styled(one_line(f"The model gave: {without_markup(cell.model_text[:most])}", most), "quiet")
    for quotation in cell.quotations:
        # Prose holds its own quotations, so only the doubtful ones are repeated.
        if not (is_prose and quotation.is_plainly_found):
            place = quotation.place if quotation.found else quotation.mark.capitalize()
            line = f"{place}: “{quotation.text}”".removeprefix(": ")
            yield styled(one_line(line, most), "plain" if quotation.is_plainly_found else "doubt")
    if cell.column.name != cell.column.question:
        yield styled(one_line(cell.column.question, most), "quiet")
