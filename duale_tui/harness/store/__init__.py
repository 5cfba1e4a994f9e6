"""The harness's own SQLite store. Each function takes a connection, and is part of its caller's transaction."""
