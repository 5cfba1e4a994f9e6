"""Choosing a profile, a model and a Library without quitting."""
