"""The blocks of a text in one comparable form: as markdown-it parses the whole, and as we draw the pieces.

A block is the containers around it, each with whether it begins there; what it is; and its characters with their
emphasis. Spaces count only in code, since wrapping takes the others.
"""

from duale_tui.text.markdown import answer_parser
from duale_tui.ui.text.layout import copied_text, lay_out
from duale_tui.ui.text.pieces import Kind

PARSER = answer_parser(linkify=False, max_nesting=100)
EMPHASIS = {"strong", "em", "s", "code", "link"}


def parsed_blocks(text):
    blocks, path, numbers, cells = [], [], [], None

    def add(kind, content):
        blocks.append((tuple(path), kind, content))
        path[:] = [(marker, False) for marker, _ in path]

    tokens = PARSER.parse(text)
    for previous, token in zip([None, *tokens], tokens, strict=False):
        match token.type:
            case "bullet_list_open" | "ordered_list_open":
                numbers.append(token.attrs.get("start", 1) if token.tag == "ol" else "")
            case "bullet_list_close" | "ordered_list_close":
                numbers.pop()
            case "list_item_open":
                path.append((f"{numbers[-1]}{token.markup}", True))
                numbers[-1] += 1 if token.info else ""
            case "blockquote_open":
                path.append((">", True))
            case "list_item_close" | "blockquote_close":
                if path[-1][1]:
                    add("p", [])
                path.pop()
            case "fence" | "code_block":
                add(f"code {token.info.strip()}", code_lines(token.content))
            case "hr":
                add("hr", [])
            case "tr_open":
                cells = []
            case "tr_close":
                add("tr", cells)
                cells = None
            case "inline" if cells is not None:
                cells += parsed_characters(token)
            case "inline":
                add(previous.tag, parsed_characters(token))
    return blocks


def parsed_characters(inline):
    characters, tags, address = [], [], ""
    for token in inline.children:
        text = token.content
        if token.nesting > 0:
            tags.append("link" if token.tag == "a" else token.tag)
            address = token.attrs.get("href", address)
        elif token.nesting < 0 and tags.pop() == "link":
            text = f"({address})"
        roles = {*tags, "code"} if token.type == "code_inline" else set(tags)
        characters += [(character, roles) for character in text if not character.isspace()]
    return characters


def drawn_blocks(document, width):
    blocks = []
    for index in range(len(document)):
        piece = document[index]
        if piece.kind is Kind.DEFINITION:
            continue
        kind = {
            Kind.PARAGRAPH: "p",
            Kind.HEADING: f"h{piece.number}",
            Kind.RULE: "hr",
            Kind.CODE: f"code {piece.info}",
        }.get(piece.kind, "tr")
        content = copied_text(document, index) if piece.kind is Kind.CODE else drawn_characters(document, index, width)
        if piece.continues and kind != "tr":
            blocks[-1][2] += piece.joint + content if piece.kind is Kind.CODE else content
            continue
        path = tuple(
            (f"{'' if container.number is None else container.number}{container.marker}", depth >= piece.begun)
            for depth, container in enumerate(piece.path)
        )
        blocks.append([path, kind, content])
    return [(path, kind, code_lines(body) if isinstance(body, str) else body) for path, kind, body in blocks]


def drawn_characters(document, index, width):
    runs = [run for row in lay_out(document, index, width) for run in row if run.offset is not None]
    runs.sort(key=lambda run: run.offset)
    # The dots stand between the titles of a table that is drawn as records.
    return [(character, EMPHASIS & {*run.roles}) for run in runs for character in run.text if character not in " ·"]


def code_lines(code):
    return [line.rstrip() for line in code.rstrip().split("\n")]
