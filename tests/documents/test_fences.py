import pytest
from markdown_it import MarkdownIt

from duale_tui.documents.fences import fences_in


@pytest.mark.parametrize(
    "text",
    [
        "Before\n\n```sh title\nls\n```\n\nAfter\n\n~~~\n# no heading\n~~~~",
        "````md\n```\ninner\n```\n````\n\nAfter",
        "1. ```sh\n   ls\n   ```\n\n# A heading",
        "- Item\n\n    ```\n    code\n    ```\n\nAfter",
        "```\n    ```\n~~~\n``` no\n```\nAfter",
        "```inline``` words\n\nAfter",
        "```csv\nnever,closed\n",
    ],
)
def test_fences_are_where_a_markdown_parser_finds_them(text):
    parsed = [token for token in MarkdownIt().parse(text) if token.type == "fence"]
    found = [
        (text.count("\n", 0, each.start), text[each.code_start : each.code_end].split()) for each in fences_in(text)
    ]
    assert found == [(token.map[0], token.content.split()) for token in parsed]
