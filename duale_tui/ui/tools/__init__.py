"""The Tools view: what the next Task may call, and how its calls have ended."""
