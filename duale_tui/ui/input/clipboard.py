"""Copying: through the terminal, and through the system, since default tmux and macOS Terminal ignore the request."""

import os
import shutil
import subprocess
import sys

import anyio
from textual.app import App
from textual.widget import Widget

from duale_tui.storage.descendants import unmarked_environment
from duale_tui.ui.input.intents import in_background
from duale_tui.ui.input.keys import keys_of

PATIENCE_SECONDS = 2.0


def copy(widget: Widget, text: str, what: str) -> None:
    """Copy, and tell the user as much as is known of how that went."""

    async def copy_and_tell() -> None:
        if await _copy_to_system(text):
            widget.notify(f"Copied {what} to the clipboard.")
            return
        # The terminal gives no reply, so all that is known is that it was asked.
        setting = "run tmux set -s set-clipboard on" if "TMUX" in os.environ else "allow OSC 52 in its settings"
        way_out = f"If nothing arrives, {setting}, or export with {keys_of(widget.app)['task.export']}."
        widget.notify(f"Sent {what} to the terminal for its clipboard. {way_out}", timeout=8)

    App.copy_to_clipboard(widget.app, text)  # Textual's own, which asks the terminal
    in_background(widget, copy_and_tell)


async def _copy_to_system(text: str) -> bool:
    """Return whether this machine has a clipboard, and it took the text."""
    # pbcopy reads its input in the locale's encoding.
    environment = unmarked_environment() | ({"LC_ALL": "en_US.UTF-8"} if sys.platform == "darwin" else {})
    for command in _commands():
        try:
            with anyio.fail_after(PATIENCE_SECONDS):
                # xclip and wl-copy stay behind to serve the text: they must hold no pipe, and outlive the terminal.
                await anyio.run_process(
                    command,
                    input=text.encode(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=environment,
                    start_new_session=True,
                )
        except (OSError, subprocess.CalledProcessError):
            continue
        return True
    return False


def _commands() -> list[list[str]]:
    # Over SSH, this Mac's clipboard is not the one in front of the user.
    usable = [
        (sys.platform == "darwin" and "SSH_CONNECTION" not in os.environ, ["pbcopy"]),
        (os.environ.get("WAYLAND_DISPLAY"), ["wl-copy"]),
        (os.environ.get("DISPLAY"), ["xclip", "-selection", "clipboard"]),
        (os.environ.get("DISPLAY"), ["xsel", "--clipboard", "--input"]),
    ]
    return [command for applies, command in usable if applies and shutil.which(command[0])]
