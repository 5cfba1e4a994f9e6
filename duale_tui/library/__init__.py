"""The documents that Tasks on the harness can list, search and read."""
