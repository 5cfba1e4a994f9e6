"""The client's first home, which programs may import from. It is now `duale_tui.client`."""

from duale_tui.client import SDK, Options, Response, ask, open_sdk

__all__ = ["SDK", "Options", "Response", "ask", "open_sdk"]
