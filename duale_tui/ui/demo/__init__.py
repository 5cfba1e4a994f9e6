"""The tour that `duale-tui demo` plays."""
