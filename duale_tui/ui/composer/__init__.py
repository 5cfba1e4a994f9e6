"""Where instructions are written."""
