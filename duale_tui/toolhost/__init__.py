"""Serves the application's own Tools to any backend, running each call at most once."""
