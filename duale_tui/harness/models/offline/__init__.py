"""The mock's model: rules over Library search, with no language model."""

from duale_tui.harness.models.offline.model import OfflineModel

__all__ = ["OfflineModel"]
