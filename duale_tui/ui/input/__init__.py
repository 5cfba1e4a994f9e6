"""Keys, typing, the clipboard and dropped files."""
