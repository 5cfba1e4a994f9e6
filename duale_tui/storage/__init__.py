"""The SQLite file and the owner lock that every store uses."""
