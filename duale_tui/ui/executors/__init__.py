"""The tree of Executors, model turns and Tool Calls."""
