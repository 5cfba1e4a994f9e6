"""An MCP server over stdio, written by hand so that it starts at once and can misbehave.

With the argument `mute` it never answers, and with `stubborn` it outlives its stdin.
"""

import json
import os
import sys
import time

TOOLS = ["pid", "environment", "refuse", "reject", "hang", "die", "picture", "files.read", "files_read"]


def text(value, **members):
    return {"result": {"content": [{"type": "text", "text": str(value)}], **members}}


def call(name):
    if name == "die":
        os._exit(1)
    picture = {"type": "image", "data": "cG5n", "mimeType": "image/png"}
    return {
        "pid": text(os.getpid()),
        "environment": text(json.dumps(dict(os.environ))),
        "refuse": text("No such record", isError=True),
        "reject": {"error": {"code": -32602, "message": "Bad arguments"}},
        "hang": None,
        "picture": {"result": {"content": [picture], "structuredContent": {"width": 3}}},
    }.get(name, text(name))


def respond(method, params):
    if method == "initialize":
        about = {"name": "unruly", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "ping":
        return {"result": {}}
    if method == "tools/list":
        names, more = (TOOLS[4:], {}) if params.get("cursor") else (TOOLS[:4], {"nextCursor": "rest"})
        return {"result": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in names], **more}}
    return call(params["name"]) if method == "tools/call" else {"error": {"code": -32601, "message": "Unknown"}}


if __name__ == "__main__":
    print(os.getpid(), file=sys.stderr, flush=True)
    for request in map(json.loads, sys.stdin):
        response = respond(request["method"], request.get("params") or {})
        if response and "id" in request and "mute" not in sys.argv:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}), flush=True)
    if "stubborn" in sys.argv:
        time.sleep(60)
