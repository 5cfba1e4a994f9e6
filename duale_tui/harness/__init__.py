"""A Backend that runs Tasks in this process, by the rules of the Task model."""
