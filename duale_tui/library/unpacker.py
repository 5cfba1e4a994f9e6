"""The program that reads PDF and DOCX files for a `Reader`: a path in on each line, a JSON object out."""

import json
import sys
from pathlib import Path

from duale_tui.library.formats import UnreadableError, read_markdown


def main() -> None:
    for line in sys.stdin:
        try:
            reply = {"markdown": read_markdown(Path(json.loads(line)))}
        except UnreadableError as error:
            reply = {"reason": str(error)}
        except Exception as error:  # noqa: BLE001 - on a damaged file these parsers raise errors of every type
            reply = {"reason": f"it is damaged ({type(error).__name__})"}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
