"""Reading documents: the sources of a Task, the Library view, and the viewer that both have."""
