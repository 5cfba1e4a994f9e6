"""Emails: who wrote to whom, the message, and each attachment that some reader can read."""

from collections.abc import Callable, Iterator
from email import message_from_bytes, policy
from email.errors import MessageError
from email.message import Message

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
from duale_tui.documents.readers.text import text_of, undecoded

_HEADERS = ("From", "To", "Cc", "Bcc", "Date")
_HEADER_ERRORS = (MessageError, AttributeError, LookupError, OverflowError, TypeError, ValueError)
"""The `email` package raises all of these on headers that break the standard."""
_AS_RECEIVED = policy.default.clone(refold_source="none", utf8=True)


def read(data: bytes, options: ReadOptions, read_attachment: Callable[[str, bytes, ReadOptions], Document]) -> Document:
    try:
        message = message_from_bytes(data.removeprefix(b"\xef\xbb\xbf"), policy=policy.default)
        builder = Builder(_header(message, "Subject"))
        builder.heading(1, builder.title)
        builder.add(Paragraph(f"{name}: {value}") for name in _HEADERS if (value := _header(message, name)))
        parts = [(_name(part), _content(part), part) for part in _shown_parts(message)]
    except RecursionError:
        raise UnreadableError(TOO_DEEP) from None
    except _HEADER_ERRORS as error:
        raise UnreadableError("it is damaged (its headers make no sense)") from error
    for name, content, part in sorted(parts, key=lambda each: bool(each[0])):
        where = f"attachment {name}" if name else "message"
        try:
            _add(builder, read_attachment(name, content, options) if name else _body(part, content, options), name)
        except UnreadableError as error:
            builder.unread.append(f"its {where} was not read: {error}")
    return builder.build()


def _header(message: Message, name: str) -> str:
    try:
        return ", ".join(str(value) for value in message.get_all(name, []))
    except _HEADER_ERRORS:
        return ", ".join(str(value) for key, value in message.raw_items() if key.lower() == name.lower())


def _shown_parts(part: Message) -> Iterator[Message]:
    inner = part.get_payload()
    if part.get_content_maintype() == "multipart" and isinstance(inner, list):
        parts = [each for each in inner if isinstance(each, Message)]
        # Alternatives say the same thing, and the last is the one that mail programs show.
        if part.get_content_subtype() == "alternative":
            versions = [
                each for each in parts if each.is_multipart() or each.get_content_subtype() in ("plain", "html")
            ]
            parts = [each for each in parts if each not in versions[:-1]]
        for each in parts:
            yield from _shown_parts(each)
    elif not (part.get_content_maintype() == "image" and "Content-ID" in part):  # such as a logo under a signature
        yield part


def _name(part: Message) -> str:
    """Return an attachment's name, or "" for the message itself."""
    name = one_line(part.get_filename() or "")
    if part.get_content_type() == "message/rfc822":
        return f"{name.removesuffix('.eml') or 'message'}.eml"
    if name or part.get_content_maintype() in ("text", "multipart", "message"):
        return name
    return f"unnamed.{part.get_content_subtype()}"


def _content(part: Message) -> bytes:
    if isinstance(inner := part.get_payload(), list):
        return b"".join(each.as_bytes(policy=_AS_RECEIVED) for each in inner if isinstance(each, Message))
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def _body(part: Message, content: bytes, options: ReadOptions) -> Document:
    text = text_of(content, options, part.get_content_charset())
    if part.get_content_subtype() == "html":
        return html.read_source(text)
    return Document(text, unread=undecoded(text, options), is_plain=True)


def _add(builder: Builder, document: Document, attachment: str) -> None:
    if attachment:
        builder.anchor(Unit.PART, f"attachment {attachment}")
        builder.heading(1, f"Attachment: {attachment}")
    builder.unread += [f"in its attachment {attachment}, {reason}" for reason in document.unread]
    if document.is_plain:
        lines = (line if line.startswith(">") else escaped(line) for line in document.text.strip().split("\n"))
        builder.write("\n".join(lines))
        return
    starts = [0, *(anchor.offset for anchor in document.anchors if anchor.offset and anchor.unit is not Unit.LINE)]
    for start, end in zip(starts, [*starts[1:], len(document.text)], strict=True):
        if place := document.place(start, end) if attachment else "":
            builder.anchor(Unit.PART, f"attachment {attachment}, {place}")
        elif attachment:
            builder.anchor(Unit.PART, f"attachment {attachment}")
        builder.write(document.text[start:end], "" if start else "\n\n")
