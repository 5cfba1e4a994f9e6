"""A snapshot of every screen. `make snapshots` renews them; look at each one that changes."""
