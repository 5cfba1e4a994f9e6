"""The box below the grid, with as much of the cursor's cell as fits."""

from rich.cells import cell_len

from duale_tui.tables.store import CellStatus
from duale_tui.tables.table import UNKNOWN_CALL, without_markup
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.input.keys import keys_of
from duale_tui.ui.tables.view import GridView, short_name
from duale_tui.ui.text.rows import LineView
from duale_tui.ui.text.runs import Run, fit, styled, width_of, wrap_to_box


class Detail(LineView):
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
        status: list[Run] = []
        text: list[Run] = []
        if path := view.path:
            heading = one_line(view.columns[view.column].heading, width) if view.column >= 0 else ""
            title = short_name(view.whole.rows[path], max(room // 2, room - len(heading) - 5))
            title = " " + fit(f"{title} · {heading}" if heading else title, room - 2).rstrip() + " "
            label = view.label(path, view.columns[view.column]) if view.column >= 0 else None
            status = [styled(f" {label} ·", label.tone)] if label and width > 40 else []
            status.append(styled(f" row {view.row + 1:,} ", "quiet"))
            for paragraph in self._paragraphs(path, room * rows):
                if len(text) < rows:
                    text += [
                        paragraph._replace(text=line)
                        for line in wrap_to_box(paragraph.text, room, rows - len(text))
                        if line.strip()
                    ]
        text += [styled(" " * room, "plain")] * (rows - len(text))
        rule = "─" * (width - 3 - width_of(status))
        self.paint(
            [
                (
                    styled("╭─", "faint"),
                    styled(title, "plain"),
                    styled("─" * (width - 3 - cell_len(title)) + "╮", "faint"),
                ),
                *((styled("│ ", "faint"), run, styled(" │", "faint")) for run in text),
                (styled(f"╰{rule}", "faint"), *status, styled("─╯", "faint")),
            ]
        )

    def _paragraphs(self, path: str, most: int) -> list[Run]:
        view = self._view
        if view.column < 0:
            return [styled(one_line(path, most), "plain"), styled(one_line(view.whole.outcome(path), most), "quiet")]
        column = view.columns[view.column]
        cell = view.table.cell((path, column.question))
        warnings = [one_line(cell.note, 400), UNKNOWN_CALL * cell.has_unknown_call]
        paragraphs = [styled(warning, "doubt") for warning in warnings if warning]
        if cell.is_completed:
            text = clean(view.whole.text(path, column)[: 2 * most])
            lines = (" ".join(line.split()) for line in (text if column.property else without_markup(text)).split("\n"))
            return paragraphs + [
                styled(line, "quiet" if line.startswith("Source:") else "plain") for line in lines if line
            ]
        if cell.text:
            return [styled(one_line(cell.text, most), view.label(path, column).tone), *paragraphs]
        if cell.status is CellStatus.RUNNING:
            return [styled(f"Press {keys_of(self.app)['table.open']} to watch it.", "quiet")]
        if view.is_waiting((path, column.question)):
            return [styled("It starts when its turn comes.", "quiet")]
        return [styled(f"It has not been run. {keys_of(self.app)['table.again']} runs it.", "quiet")]
