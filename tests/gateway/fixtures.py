from contextlib import ExitStack

import pytest

from tests.gateway.server import serve_gateway


@pytest.fixture
def start_gateway(monkeypatch):
    """A function that starts a gateway, trusts its CA in this process, and stops it after the test."""
    with ExitStack() as stack:

        def start(**options):
            gateway = stack.enter_context(serve_gateway(**options))
            monkeypatch.setenv("SSL_CERT_FILE", gateway.env["SSL_CERT_FILE"])
            return gateway

        yield start


@pytest.fixture
def gateway(start_gateway):
    return start_gateway()


@pytest.fixture
def go_live(start_gateway, monkeypatch):
    """A function that starts a gateway and makes it the default backend, here and in every process started."""

    def start(**options):
        gateway = start_gateway(**options)
        for name, value in gateway.env.items():
            monkeypatch.setenv(name, value)
        return gateway

    return start
