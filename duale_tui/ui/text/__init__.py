"""Text on the screen, at a cost that depends on what is in view and not on how long the text is.

    Markdown → answer (scanner) → pieces ───┐
    a file's text → ui/documents/layout.py ─┴→ sections → viewport → runs → view → rows (palette) → screen

Lists and the grid make their own rows of runs, and join at `rows`. Nothing before `view` knows of Textual.
"""
