"""What a toast is made from."""

from textual.notifications import Notification

_LEAST_SECONDS = 0.1


class ToastNotice(Notification):
    """A notification whose time left is never negative.

    Textual builds the toasts anew on each screen: it checks that one has not expired, then starts a timer for the time
    left. If the time runs out between the two, that timer loops without yielding, and the whole process freezes.
    """

    @property
    def time_left(self) -> float:
        return max(super().time_left, _LEAST_SECONDS)

    @property
    def has_expired(self) -> bool:
        return super().time_left <= 0
