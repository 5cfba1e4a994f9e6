"""Tables in the app: the grid, its dialogs, and their row of the Task list."""
