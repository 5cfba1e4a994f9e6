"""The user's Tasks: submit, branch, stop, re-attach and queue. The app and the headless commands share it."""
