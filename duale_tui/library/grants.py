"""Which documents an Agent Identity may read."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from unicodedata import normalize


@dataclass(frozen=True, slots=True)
class Grants:
    """Glob patterns over document names. Deny wins, and with no allow pattern everything else is allowed."""

    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()

    def permits(self, document: str) -> bool:
        if any(_covers(pattern, document) for pattern in self.deny):
            return False
        return not self.allow or any(_covers(pattern, document) for pattern in self.allow)


def _covers(pattern: str, document: str) -> bool:
    # macOS opens one file under any case or Unicode form of its name, so no spelling may slip past a denial.
    pattern, document = (normalize("NFC", text).casefold() for text in (pattern, document))
    pattern = pattern.removeprefix("./").strip("/")
    # `*` crosses folders already. `**/` must also stand for no folder at all.
    forms = {pattern, pattern.replace("**/", "")}
    return any(fnmatchcase(document, form) or fnmatchcase(document, f"{form}/*") for form in forms)
