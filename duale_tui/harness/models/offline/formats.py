"""An answer in the format that the Task asked for."""

import csv
import io
import json
import re
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

from duale_tui.harness.models.offline.answer import Answer
from duale_tui.harness.models.offline.markdown import markdown_answer, source_text
from duale_tui.harness.models.offline.plain import as_html, as_text
from duale_tui.harness.models.offline.schema import filled
from duale_tui.sdk.requests import ResponseFormat, SchemaFormat

_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def written(answer: Answer, response_format: ResponseFormat | None) -> str:
    if isinstance(response_format, SchemaFormat):
        return _json(filled(response_format.json_schema, answer))
    return _WRITERS[response_format or "markdown"](answer)


def _data(answer: Answer) -> dict[str, Any]:
    return {
        "title": answer.title,
        "text": as_text(answer.lead),
        "passages": [
            {"document": quote.document, "heading": quote.heading, "text": as_text(source_text(quote))}
            for quote in answer.quotes
        ],
        "notes": [as_text(note) for note in answer.notes],
    }


def _json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _yaml(answer: Answer) -> str:
    import yaml

    return yaml.safe_dump(_data(answer), allow_unicode=True, sort_keys=False).rstrip()


def _xml(answer: Answer) -> str:
    data = _data(answer)
    root = ElementTree.Element("answer", title=data["title"])
    if data["text"]:
        ElementTree.SubElement(root, "text").text = data["text"]
    for passage in data["passages"]:
        element = ElementTree.SubElement(root, "passage", document=passage["document"], heading=passage["heading"])
        element.text = passage["text"]
    for note in data["notes"]:
        ElementTree.SubElement(root, "note").text = note
    ElementTree.indent(root)
    return _NOT_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))


def _csv(answer: Answer) -> str:
    data = _data(answer)
    out = io.StringIO()
    writer = csv.DictWriter(out, ["document", "heading", "text"], lineterminator="\n")
    writer.writeheader()
    writer.writerows([{"heading": data["title"], "text": data["text"]}] if data["text"] else [])
    writer.writerows(data["passages"])
    return out.getvalue().rstrip("\n")


_WRITERS: dict[str, Callable[[Answer], str]] = {
    "markdown": markdown_answer,
    "text": lambda answer: as_text(markdown_answer(answer)),
    "html": lambda answer: as_html(markdown_answer(answer)),
    "json": lambda answer: _json(_data(answer)),
    "yaml": _yaml,
    "xml": _xml,
    "csv": _csv,
}
