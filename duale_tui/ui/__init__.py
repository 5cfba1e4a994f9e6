"""The Textual app. Widgets draw Task state and post intents; the workspace does the work."""
