"""The Tools that the harness offers to its model."""
