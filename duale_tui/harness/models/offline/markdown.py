"""An answer as Markdown."""

import re
from itertools import groupby

from duale_tui.harness.models.offline.answer import Answer
from duale_tui.harness.models.offline.quotes import FIGURE, Quote, number_and_title, split_label
from duale_tui.library.blocks import HEADING_SEPARATOR, LIST_ITEM, is_prose


def markdown_answer(answer: Answer) -> str:
    blocks = [f"## {escaped(answer.title)}", answer.lead]
    if answer.quotes:
        blocks += {"best_first": _best_first, "by_section": _by_section, "in_pairs": _in_pairs}[answer.layout](answer)
    if answer.notes:
        blocks += ["---", *answer.notes]
    return "\n\n".join(filter(None, blocks))


def escaped(text: str) -> str:
    return re.sub(r"[\\`*\[<|~]|(?<![^\W_])_|_(?![^\W_])|^[#>]", r"\\\g<0>", text)


def code(text: str) -> str:
    text = " ".join(text.splitlines())
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def fenced(text: str, language: str = "") -> str:
    ticks = _ticks(text, 3)
    return f"{ticks}{language}\n{text}\n{ticks}"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *([re.sub(r"(?<!\\)\|", r"\\|", cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def source_text(quote: Quote) -> str:
    """Return the quotation as Markdown. In a document that is not Markdown, an asterisk is only an asterisk."""
    if not is_prose(quote.text) or quote.document.lower().endswith((".md", ".markdown")):
        return quote.text
    lines = (re.fullmatch(r"([-*+] )?(.*)", line) for line in quote.text.split("\n"))
    return "\n".join((line[1] or "") + escaped(line[2]) for line in lines if line)


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])


def _in_pairs(answer: Answer) -> list[str]:
    blocks = []
    for pair in zip(answer.quotes[::2], answer.quotes[1::2], strict=True):
        titles = dict.fromkeys(filter(None, (number_and_title(quote)[1] for quote in pair)))
        blocks.append(f"### {escaped(' / '.join(titles) or pair[0].heading or 'Opening')}")
        for quote in pair:
            blocks += [_citation(quote), _bullets([quote])]
    return blocks


def _best_first(answer: Answer) -> list[str]:
    places = groupby(answer.quotes, key=lambda quote: (quote.document, quote.heading))
    best, *others = (list(group) for _, group in places)
    blocks = []
    for prose, texts in groupby(map(_body, best), key=is_prose):
        text = "\n\n".join(texts)
        blocks.append("\n".join(f"> {line}".rstrip() for line in text.split("\n")) if prose else text)
    blocks += [f"Source: {_citation(best[0])}", "### Also relevant" if others else ""]
    for group in others:
        blocks += [_citation(group[0]), _bullets(group)]
    return blocks


def _by_section(answer: Answer) -> list[str]:
    blocks = []
    documents = [(name, list(group)) for name, group in groupby(answer.quotes, key=lambda quote: quote.document)]
    for document, quotes in documents:
        title = answer.titles.get(document, "")
        if len(documents) > 1:
            blocks.append(f"### {escaped(title or document)}")
        blocks.append(f"From {code(document)}:")
        for heading, group in groupby(quotes, key=lambda quote: quote.heading):
            if heading and heading != title:
                blocks += [f"{'####' if len(documents) > 1 else '###'} {escaped(heading)}", _bullets(list(group))]
            else:
                blocks += map(_body, group)
    return blocks


def _citation(quote: Quote) -> str:
    return HEADING_SEPARATOR.join(filter(None, [code(quote.document), escaped(quote.heading)]))


def _bullets(quotes: list[Quote]) -> str:
    blocks = []
    for prose, group in groupby(map(_body, quotes), key=is_prose):
        if prose:
            blocks.append(
                "\n".join(text if text.startswith("- ") else "- " + text.replace("\n", "\n  ") for text in group)
            )
        else:
            blocks += group
    return "\n\n".join(blocks)


def _body(quote: Quote) -> str:
    text = source_text(quote)
    if not is_prose(text):
        return text
    return "\n".join(_line(line, is_item=bool(n or LIST_ITEM.match(line))) for n, line in enumerate(text.split("\n")))


def _line(line: str, *, is_item: bool) -> str:
    label, text = split_label(re.sub(r"^[-*+•] ", "", line))
    # Figures are what a reader looks for. Text that has markup of its own is left as it is.
    if not re.search(r"[*_`\[]|://", text):
        text = FIGURE.sub(r"**\g<0>**", text)
    # A number that opens a quotation is the document's, and must not become a list that counts for itself.
    line = re.sub(r"^(\d+)([.)] )", r"\1\\\2", label + text)
    return f"- {line}" if is_item else line
