"""The least that a Textual app can be and still paint something."""

from textual.app import App
from textual.widgets import Static


class EmptyApp(App):
    def compose(self):
        yield Static("An empty app")


if __name__ == "__main__":
    EmptyApp().run()
