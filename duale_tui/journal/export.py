from duale_tui.exports.record import as_json, as_markdown

__all__ = ["as_json", "as_markdown"]
