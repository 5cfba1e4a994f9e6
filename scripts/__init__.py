"""Commands for the people who work on duale-tui."""
