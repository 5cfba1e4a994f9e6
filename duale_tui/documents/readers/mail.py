"""Emails: who wrote to whom, the message, and each attachment that some reader can read."""

import re
from collections.abc import Callable, Iterator
from email import message_from_bytes
from email.errors import MessageError
from email.header import decode_header
from email.message import Message
from email.policy import Compat32
from itertools import pairwise

from duale_tui.documents.readers import html
from duale_tui.documents.readers.document import (
    TOO_DEEP,
    Builder,
    Document,
    Paragraph,
    Unit,
    UnreadableError,
    escaped,
    one_line,
)
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.pictures import Pictures
from duale_tui.documents.readers.text import text_of, undecoded
from duale_tui.text.decoding import decoded

_HEADERS = ("From", "To", "Cc", "Bcc", "Date")
_HEADER_ERRORS = (MessageError, AttributeError, LookupError, OverflowError, TypeError, ValueError)
"""The `email` package raises all of these on headers that break the standard."""
_ENCODED_WORDS = re.compile(
    r"=\?[\w*.:-]++\?[bq]\?[!->@-~ ]*+\?=(?:\s*+=\?[\w*.:-]++\?[bq]\?[!->@-~ ]*+\?=)*", re.I | re.A
)

ReadAttachment = Callable[[str, bytes, ReadOptions], Document]


class _AsReceived(Compat32):
    """It leaves headers undecoded, since the `email` package reads charset labels otherwise than mail programs do."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value


def read(data: bytes, options: ReadOptions, read_attachment: ReadAttachment) -> Document:
    try:
        message = message_from_bytes(data.removeprefix(b"\xef\xbb\xbf"), policy=_AsReceived(max_line_length=None))
        builder = Builder(_header(message, "Subject", options))
        builder.heading(1, builder.title)
        headers = {name: _header(message, name, options) for name in _HEADERS}
        builder.add(Paragraph(f"{name}: {value}") for name, value in headers.items() if value)
        parts = {part: (_name(part, options), _content(part)) for part in _shown_parts(message)}
    except RecursionError:
        raise UnreadableError(TOO_DEEP) from None
    except _HEADER_ERRORS as error:
        raise UnreadableError("it is damaged (its headers make no sense)") from error
    enclosed = {address: content for part, (_, content) in parts.items() for address in _addresses(part)}
    pictures = Pictures(options, total=len(enclosed))
    # The message comes first, so the pictures that it shows are known before the attachments are read.
    for part, (name, content) in sorted(parts.items(), key=lambda each: bool(each[1][0])):
        if any(_addresses(part)) and not pictures.is_new([content]):
            continue
        try:
            if name:
                _add(builder, _attachment(name, content, part, options, read_attachment), name)
                continue
            text = text_of(content, options, part.get_content_charset())
            if part.get_content_subtype() == "html":
                _add(builder, html.read_source(text, options, pictures, enclosed))
            else:
                _add(builder, Document(text, unread=undecoded(text, options), is_plain=True))
        except UnreadableError as error:
            if error.is_passing:
                raise
            builder.unread.append(f"its {f'attachment {name}' if name else 'message'} was not read: {error}")
    return builder.build()


def _header(message: Message, name: str, options: ReadOptions) -> str:
    charset = next(filter(None, message.get_charsets()), None)
    return ", ".join(_header_text(value, charset, options) for value in message.get_all(name, []))


def _header_text(value: str, charset: str | None, options: ReadOptions) -> str:
    """A header may hold raw bytes in the message's charset, and words that name their own, as "=?gb2312?B?…?=" does."""

    def words(encoded: re.Match[str]) -> str:
        try:
            pieces = decode_header(encoded[0])
        except MessageError:
            return encoded[0]
        return "".join(
            decoded(each, options.text_encoding, label) if isinstance(each, bytes) else each for each, label in pieces
        )

    return _ENCODED_WORDS.sub(words, decoded(value.encode(errors="surrogateescape"), options.text_encoding, charset))


def _shown_parts(part: Message) -> Iterator[Message]:
    inner = part.get_payload() if part.is_multipart() else None
    if part.get_content_maintype() != "multipart" or not isinstance(inner, list):
        yield part
        return
    parts = [each for each in inner if isinstance(each, Message)]
    # Alternatives say the same thing, and the last is the one that mail programs show.
    if part.get_content_subtype() == "alternative":
        versions = [each for each in parts if each.is_multipart() or each.get_content_subtype() in ("plain", "html")]
        parts = [each for each in parts if each not in versions[:-1]]
    for each in parts:
        yield from _shown_parts(each)


def _addresses(part: Message) -> Iterator[str]:
    """Yield what the message's HTML may call a picture by."""
    if part.get_content_maintype() == "image":
        if "Content-ID" in part:
            yield f"cid:{part['Content-ID'].strip().strip('<>')}"
        if "Content-Location" in part:
            yield part["Content-Location"].strip()


def _name(part: Message, options: ReadOptions) -> str:
    """Return an attachment's name, or "" for the message itself."""
    given = part.get_param("filename", None, "content-disposition") or part.get_param("name") or ""
    if isinstance(given, tuple):  # A charset, a language, and bytes as Latin-1.
        name = decoded(given[2].encode("latin-1", "replace"), options.text_encoding, given[0])
    else:
        name = _header_text(given, None, options)
    name = one_line(name)
    if part.get_content_type() == "message/rfc822":
        return f"{name.removesuffix('.eml') or 'message'}.eml"
    if name or part.get_content_maintype() in ("text", "multipart", "message"):
        return name
    return one_line(f"unnamed.{part.get_content_subtype()}")


def _content(part: Message) -> bytes:
    if part.is_multipart():
        return b"".join(each.as_bytes() for each in part.get_payload() if isinstance(each, Message))
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def _attachment(name: str, content: bytes, part: Message, options: ReadOptions, read: ReadAttachment) -> Document:
    charset = part.get_content_charset()
    if charset and part.get_content_maintype() == "text" and part.get_content_subtype() != "rtf":
        content = decoded(content, options.text_encoding, charset).encode("utf-8-sig", "replace")
    return read(name, content, options)


def _add(builder: Builder, document: Document, attachment: str = "") -> None:
    if attachment:
        builder.anchor(Unit.PART, f"attachment {attachment}")
        builder.heading(1, f"Attachment: {attachment}")
    builder.unread += [f"in its attachment {attachment}, {why}" if attachment else why for why in document.unread]
    if document.is_plain:
        lines = (line if line.startswith(">") else escaped(line) for line in document.text.strip().split("\n"))
        builder.write("\n".join(lines))
        return
    places = {anchor.offset for anchor in document.anchors if anchor.unit is not Unit.LINE}
    edges = sorted({0, len(document.text), *places, *(edge for span in document.recognised for edge in span)})
    for start, end in pairwise(edges):
        if attachment and (start in places or not start):
            builder.anchor(Unit.PART, ", ".join(filter(None, [f"attachment {attachment}", document.place(start, end)])))
        builder.write(
            document.text[start:end], "" if start else "\n\n", is_recognised=document.is_recognised(start, end)
        )
