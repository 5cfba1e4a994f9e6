"""Editing the draft in the user's own editor."""

import os
import shlex
import tempfile
from typing import Any

import anyio
from textual.app import App, SuspendNotSupported

from duale_tui.sdk.errors import UsageError
from duale_tui.storage.descendants import unmarked_environment
from duale_tui.text.decoding import decoded


async def edited(app: App[Any], text: str) -> str:
    """Hand the terminal to $VISUAL or $EDITOR. Tasks go on meanwhile. On `UsageError` the draft stays as it was."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        with tempfile.TemporaryDirectory(prefix="duale-tui-") as folder:
            file = anyio.Path(folder, "instruction.md")
            await file.write_text(text, encoding="utf-8")
            # The batch holds back painting, which would land on top of the editor.
            with app.batch_update(), app.suspend():
                fault = await _run(editor, str(file))
            if not fault:
                return decoded(await file.read_bytes()).removesuffix("\n")
    except SuspendNotSupported:
        fault = "This terminal cannot be handed to an editor."
    except OSError as error:
        fault = f"Cannot use a temporary file: {error.strerror}."
    raise UsageError(f"{fault} The draft is unchanged.")


async def _run(editor: str, file: str) -> str | None:
    # It returns a fault, since an error raised while the app is suspended would leave it so.
    try:
        ended = await anyio.run_process(
            [*shlex.split(editor), file], stdin=0, stdout=None, stderr=None, check=False, env=unmarked_environment()
        )
    except (OSError, ValueError) as error:
        return f"Cannot start the editor {editor!r}: {getattr(error, 'strerror', error)}. Set $EDITOR."
    return f"The editor ended with status {ended.returncode}." if ended.returncode else None
