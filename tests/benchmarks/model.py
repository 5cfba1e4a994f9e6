"""A loopback model server that answers at once. It serves until its standard input closes."""

import asyncio
import json
import re
import sys

CLAUSE = "Either party may end this agreement with ninety days of written notice."
ANSWER = "Ninety days:"


def _reply():
    """Quote the clause, so that the cost of checking a quotation is counted."""
    deltas = [{"content": ANSWER}, {"content": f" “{CLAUSE}”"}]
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "stop"}]
    return "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices) + "data: [DONE]\n\n"


async def _answer(reader, writer):
    try:
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            length = re.search(r"content-length: (\d+)", head, re.IGNORECASE)
            await reader.readexactly(int(length[1]) if length else 0)
            status, reply = (200, _reply()) if "/chat/completions" in head else (404, "")
            fields = f"Content-Type: text/event-stream\r\nContent-Length: {len(reply.encode())}"
            writer.write(f"HTTP/1.1 {status} Instant\r\n{fields}\r\n\r\n{reply}".encode())
    except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
        writer.close()


async def _serve():
    server = await asyncio.start_server(_answer, "127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
    settings = {"BACKEND": "local", "MODEL": "instant", "MODEL_URL": url}
    print(json.dumps({f"DUALE_TUI_{name}": value for name, value in settings.items()}), flush=True)
    await asyncio.to_thread(sys.stdin.read)  # until the benchmark has ended


if __name__ == "__main__":
    asyncio.run(_serve())
