"""An MCP server over loopback HTTP, whose every answer a test can change."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from duale_tui.harness.tools.mcp.connection import Connection


def entry(name, **members):
    return {"name": name, "inputSchema": {"type": "object"}} | members


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.greeting = {"capabilities": {"tools": {}}}
        self.pages = {None: {"tools": [entry("act")]}}
        self.on_call = lambda reply: reply.result({"content": [{"type": "text", "text": "done"}]})
        self.refusal = None
        self.session, self.unknown_session_status = 1, 404
        self.calls, self.headers_seen = [], None

    def connection(self, name="web", **settings):
        return Connection(name, url=self.url, **settings)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.headers_seen = self.headers
        self.message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        method, params = self.message["method"], self.message.get("params") or {}
        if server.refusal:
            self.send(server.refusal, "text/plain", "No")
        elif method == "initialize":
            server.client = params["clientInfo"]
            about = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "web", "version": "1"}}
            self.result(about | server.greeting)
        elif self.headers["mcp-session-id"] not in (None, str(server.session)):
            self.error(-32000, "Bad Request: No valid session ID provided", server.unknown_session_status)
        elif "id" not in self.message:
            self.send(202, "text/plain", "")
        elif method == "tools/list" and params.get("cursor") in (server.pages or ()):
            self.result(server.pages[params.get("cursor")])
        elif method == "tools/call":
            server.calls.append(params["name"])
            server.on_call(self)
        else:
            self.error(-32601, "Method not found")

    def result(self, result):
        self.send(200, "application/json", self.json(id=self.message["id"], result=result))

    def error(self, code, message, status=200):
        error = {"code": code, "message": message}
        self.send(status, "application/json", self.json(id=self.message.get("id"), error=error))

    def events(self, *messages):
        self.send(200, "text/event-stream", "".join(f"data: {self.json(**message)}\n\n" for message in messages))

    def json(self, **members):
        return json.dumps({"jsonrpc": "2.0", **members})

    def send(self, status, content_type, body):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("mcp-session-id", str(self.server.session))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        self.send(405, "text/plain", "")

    def do_DELETE(self):
        self.send(200, "text/plain", "")

    def log_message(self, *_):
        pass


@contextmanager
def http_server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
