"""What decides a Task's next step: the offline model, or a chat-completions server."""
