"""Streaming Markdown whose cost depends on what is in view, not on how long the answer is.

    text → document (scanner) → pieces → sections → viewport (layout) → rows → view (palette) → the screen

Only `view` and `palette` know of Textual.
"""
