"""Border labels that repaint their own row. Textual repaints the whole widget, and all that is inside it.

Without this, a page of the benchmark `transcript` takes 1.7 times the CPU of a page of one answer, instead of 1.4.
"""

from textual.content import Content
from textual.geometry import Region
from textual.widget import Widget


def show_border(widget: Widget, title: Content, subtitle: Content) -> None:
    if (widget.border_title or "") != title.markup:
        widget._border_title = _first_line(title)
        _repaint(widget, 0)
    if (widget.border_subtitle or "") != subtitle.markup:
        widget._border_subtitle = _first_line(subtitle)
        _repaint(widget, widget.outer_size.height - 1)


def _first_line(label: Content) -> Content:
    return label.expand_tabs(4).split()[0]


def _repaint(widget: Widget, row: int) -> None:
    widget.refresh(Region(0, row, widget.outer_size.width, 1).translate(-widget.content_offset))
