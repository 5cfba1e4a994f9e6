"""The log file: warnings and internal errors, with no local variables and no secrets."""

import logging
import os
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from duale_tui.config.settings import Settings
from duale_tui.text.cleaning import clean
from duale_tui.text.redaction import without

MAX_LOG_BYTES = 1_000_000


class _PrivateFile(RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        Path(self.baseFilename).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return open(self.baseFilename, "a", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600))

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """A log that cannot be written must not spill onto the screen."""


class _Redacting(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")
        self._settings = settings

    def format(self, record: logging.LogRecord) -> str:
        # Asked for each time, since a profile that is saved in the app can name another key.
        return clean(without(self._settings.secrets(), super().format(record)))


def log_path(settings: Settings) -> Path:
    return settings.data_dir / "duale-tui.log"


def start_logging(settings: Settings) -> None:
    handler = _PrivateFile(log_path(settings), maxBytes=MAX_LOG_BYTES, backupCount=1, delay=True)
    handler.setFormatter(_Redacting(settings))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
