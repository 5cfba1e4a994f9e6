"""uvicorn on one loopback port, with a throwaway CA. It can drop connections, and go away and come back."""

import logging
import socket

import anyio
import trustme
import uvicorn

# It would put presigned addresses into the very logs that tests search for secrets.
logging.getLogger("uvicorn.access").disabled = True


class Listener:
    def __init__(self, folder):
        authority = trustme.CA()
        self.ca_file, self._leaf_file = folder / "ca.pem", folder / "leaf.pem"
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self._leaf_file)
        # Bound but never listening: it keeps the port ours while the gateway is offline.
        self._placeholder = _bind(0)
        self.port = self._placeholder.getsockname()[1]
        self.url = f"https://127.0.0.1:{self.port}"
        self._server = None

    async def start(self, app):
        config = uvicorn.Config(
            app, ssl_certfile=self._leaf_file, lifespan="off", log_config=None, access_log=False, ws="none", http="h11"
        )
        config.load()
        # Only the start-up is used. uvicorn's main loop would add its own Date header, and a wait at each exit.
        self._server = uvicorn.Server(config)
        self._server.lifespan = config.lifespan_class(config)
        await self._server.startup([_bind(self.port)])

    async def stop(self):
        if self._server is None:
            return
        for listening in self._server.servers:
            listening.close()
        state = self._server.server_state
        while state.connections or state.tasks:
            self.drop()
            await anyio.sleep(0.005)
        self._server = None

    def drop(self, client=None):
        """Abort the connection from this address, or every one."""
        for connection in list(self._server.server_state.connections):
            if client in (None, connection.client):
                connection.transport.abort()

    def close(self):
        self._placeholder.close()


def _bind(port):
    # With the protocol named, asyncio turns off Nagle's algorithm, which would add 40 ms to each reply.
    bound = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    bound.bind(("127.0.0.1", port))
    return bound
