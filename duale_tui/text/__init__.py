"""Rules about text that know nothing of Tasks: cleaning, redaction, Markdown, search terms and JSON Schema."""
