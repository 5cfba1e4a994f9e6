"""The parsers that the screen, the exports and the offline model share between threads."""

import time
from concurrent.futures import ThreadPoolExecutor

from mdurl import _encode

from duale_tui.text.markdown import answer_parser


def test_two_threads_can_both_be_the_first_to_read_a_link(monkeypatch):
    monkeypatch.setattr(_encode, "encode_cache", {})
    # Hand over to the other thread at each entry of the table that the first link fills.
    monkeypatch.setattr(_encode, "chr", lambda code: time.sleep(0.001) or chr(code), raising=False)

    def render(_):
        return answer_parser(linkify=False, max_nesting=8).renderInline("[a](https://a.example/z)")

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(render, range(2))) == ['<a href="https://a.example/z">a</a>'] * 2
