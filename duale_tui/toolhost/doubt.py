"""Tells whether an exception leaves it unknown what became of a request that a Tool sent.

Exceptions are known by the names of their classes, so that no HTTP, mail or database library has to be imported.
A library wraps the error of the one below it, so the outermost exception that says anything decides: httpx's
`ConnectTimeout` means that nothing was sent, although a `TimeoutError` caused it.
"""

from duale_tui.sdk.errors import with_causes

_NOTHING_SENT = {
    "ClientConnectorError",
    "ConnectError",
    "ConnectTimeout",
    "ConnectTimeoutError",
    "ConnectionRefusedError",
    "ConnectionTimeoutError",
    "NewConnectionError",
    "PoolTimeout",
    "gaierror",
}
_NO_ANSWER = {
    "BadStatusLine",
    "BrokenPipeError",
    "BrokenResourceError",
    "ChunkedEncodingError",
    "ClientOSError",
    "ClientPayloadError",
    "ConnectionAbortedError",
    "ConnectionClosedError",
    "ConnectionResetError",
    "IncompleteRead",
    "IncompleteReadError",
    "OutcomeUnknownError",
    "ReadError",
    "ReadTimeout",
    "ReadTimeoutError",
    "RemoteProtocolError",
    "SMTPServerDisconnected",
    "SSLEOFError",
    "ServerDisconnectedError",
    "Timeout",
    "TimeoutError",
    "TimeoutException",
    "TimeoutExpired",
    "WriteError",
}
_GATEWAY_HAD_NO_ANSWER = (502, 504)


def leaves_outcome_unknown(error: BaseException) -> bool:
    for each in with_causes(error):
        if isinstance(each, BaseExceptionGroup):
            return any(map(leaves_outcome_unknown, each.exceptions))
        names = {kind.__name__ for kind in type(each).__mro__}
        if names & _NOTHING_SENT:
            return False
        if names & _NO_ANSWER or _http_status(each) in _GATEWAY_HAD_NO_ANSWER:
            return True
    return False


def _http_status(error: BaseException) -> object:
    """httpx and requests keep the response on the error. urllib and aiohttp keep only its status."""
    return getattr(getattr(error, "response", None), "status_code", None) or getattr(error, "status", None)
