"""The child process of a `Reader`: a path comes in on each line, and a JSON object goes out."""

import json
import sys
from pathlib import Path

from duale_tui.library.readers import UnreadableError, read_file


def main(text_encoding: str) -> None:
    for line in sys.stdin:
        try:
            reply = read_file(Path(json.loads(line)), text_encoding).to_json()
        except UnreadableError as error:
            reply = {"reason": str(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
