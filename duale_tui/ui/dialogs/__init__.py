"""Dialogs. None lets a sentence typed by mistake confirm anything."""
