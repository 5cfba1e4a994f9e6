"""One Task's work, from its start to its outcome: Executors, their context and their Tool Calls."""
