"""The box below the grid, with as much of the cursor's cell as fits."""

from rich.cells import cell_len

from duale_tui.tables.store import CellStatus
from duale_tui.tables.table import UNKNOWN_CALL, without_markup
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.input.keys import keys_of
from duale_tui.ui.row_view import fit
from duale_tui.ui.tables.lines import GridLines, RunLine, wrap
from duale_tui.ui.tables.view import GridView, short_name


class Detail(GridLines):
    """It draws its own border. Textual's would have the whole box rendered again for each key."""

    def __init__(self, view: GridView) -> None:
        super().__init__()
        self._view = view

    def on_resize(self) -> None:
        self.draw()

    def draw(self) -> None:
        view, (width, height) = self._view, self.size
        if width < 12 or height < 3:
            return
        room, rows = width - 4, height - 2
        title = ""
        status: list[tuple[str, str]] = []
        text: list[tuple[str, str]] = []
        if path := view.path:
            heading = one_line(view.columns[view.column].heading, width) if view.column >= 0 else ""
            title = short_name(view.whole.rows[path], max(room // 2, room - len(heading) - 5))
            title = " " + fit(f"{title} · {heading}" if heading else title, room - 2).rstrip() + " "
            label = view.label(path, view.columns[view.column]) if view.column >= 0 else None
            status = [(f" {label} ·", label.tone)] if label and width > 40 else []
            status.append((f" row {view.row + 1:,} ", "quiet"))
            for paragraph, look in self._paragraphs(path, room * rows):
                if len(text) < rows:
                    text += [(line, look) for line in wrap(paragraph, room, rows - len(text)) if line.strip()]
        text += [(" " * room, "plain")] * (rows - len(text))
        rule = "─" * (width - 3 - sum(cell_len(part) for part, _ in status))
        self.paint(
            [
                _line(("╭─", "faint"), (title, "plain"), ("─" * (width - 3 - cell_len(title)) + "╮", "faint")),
                *(_line(("│ ", "faint"), run, (" │", "faint")) for run in text),
                _line((f"╰{rule}", "faint"), *status, ("─╯", "faint")),
            ]
        )

    def _paragraphs(self, path: str, most: int) -> list[tuple[str, str]]:
        view = self._view
        if view.column < 0:
            return [(one_line(path, most), "plain"), (one_line(view.whole.outcome(path), most), "quiet")]
        column = view.columns[view.column]
        cell = view.table.cell((path, column.question))
        warnings = [one_line(cell.note, 400), UNKNOWN_CALL * cell.has_unknown_call]
        paragraphs = [(warning, "doubt") for warning in warnings if warning]
        if cell.is_completed:
            text = clean(view.whole.text(path, column)[: 2 * most])
            lines = (" ".join(line.split()) for line in (text if column.property else without_markup(text)).split("\n"))
            return paragraphs + [(line, "quiet" if line.startswith("Source:") else "plain") for line in lines if line]
        if cell.text:
            return [(one_line(cell.text, most), view.label(path, column).tone), *paragraphs]
        if cell.status is CellStatus.RUNNING:
            return [(f"Press {keys_of(self.app)['table.open']} to watch it.", "quiet")]
        if view.is_waiting((path, column.question)):
            return [("It starts when its turn comes.", "quiet")]
        return [(f"It has not been run. {keys_of(self.app)['table.again']} runs it.", "quiet")]


def _line(*parts: tuple[str, str]) -> RunLine:
    return tuple((text, look, "even") for text, look in parts)
