from datetime import timedelta

import pytest

from duale_tui.harness.models.chat.model import open_chat_model
from duale_tui.harness.models.model import Message, Turn
from duale_tui.testing import FakeClock
from tests.clocks import START
from tests.harness.chat.server import model_server


class HurriedClock(FakeClock):
    """Every pause passes at once."""

    def __init__(self):
        super().__init__(START)
        self.pauses = []

    async def sleep(self, seconds):
        self.pauses.append(seconds)
        self.jump(seconds=seconds)


class Chat:
    """A model on the loopback server, and the output of its turns."""

    def __init__(self, server):
        self.server, self.clock = server, HurriedClock()
        self.preview, self.reasoning, self.requests, self.retries, self.exchanges = "", "", [], [], []
        self.silences = []

    def write(self, text):
        self.preview += text

    def think(self, text):
        self.reasoning += text

    def restart(self):
        self.preview = self.reasoning = ""

    def retrying(self, reason, attempt, retry_at):
        self.retries.append((reason, attempt, (retry_at - self.clock.now()).total_seconds()))

    def silent(self, since):
        self.silences.append(since)

    def record(self, request, sent=None, received=None):
        self.requests.append(request)
        self.exchanges.append((sent, received))

    def open(self, **settings):
        return open_chat_model(**{"name": "smol", "url": self.server.url, "key": None, "clock": self.clock} | settings)

    def turn(self, messages=None, tools=(), depth=0, response_format=None, **fields):
        messages = messages or [Message("instruction", "Hello")]
        return Turn(messages, tools, depth, response_format, self.clock.now() + timedelta(minutes=30), **fields)

    async def reply(self, *replies, turn=None, **settings):
        self.server.replies = list(replies)
        async with self.open(**settings) as model:
            return await model.reply(turn or self.turn(), self)


@pytest.fixture
async def chat():
    async with model_server() as server:
        yield Chat(server)
