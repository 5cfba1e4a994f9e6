"""Whose bindings are active together on these screens."""

from textual.dom import DOMNode

from duale_tui.ui.library.browser import LibraryScreen
from duale_tui.ui.library.reading import ItemList
from duale_tui.ui.library.viewer import DocumentView, Viewer

KEY_CONTEXTS: tuple[tuple[type[DOMNode], ...], ...] = ((LibraryScreen, ItemList), (LibraryScreen, Viewer, DocumentView))
