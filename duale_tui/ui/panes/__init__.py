"""Tasks side by side."""
