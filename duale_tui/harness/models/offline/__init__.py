"""The mock's model: rules over Library search, with no language model.

It keeps nothing between turns. Like a language model, it reads the messages, sees how far the work has got, and takes
the next step: it makes the calls whose results it lacks, or writes the answer. `work` is the main work, and `research`
is what that delegates. It only quotes, and never words anything of its own about a document.
"""

from duale_tui.harness.models.offline.model import OfflineModel

__all__ = ["OfflineModel"]
