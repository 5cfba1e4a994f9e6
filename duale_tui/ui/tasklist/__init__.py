"""The Task list, with branch lineage."""
