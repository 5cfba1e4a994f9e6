"""The child process of a `Reader`: a path comes in on each line, and a JSON object goes out."""

import json
import signal
import sys
from pathlib import Path

from duale_tui.documents.readers import ReadOptions, UnreadableError
from duale_tui.documents.readers.document import MEGABYTE
from duale_tui.documents.readers.parsers import read_file
from duale_tui.documents.readers.reader import MAX_MEMORY, MAX_SECONDS, limit_memory


def main(options: ReadOptions) -> None:
    limit_memory()
    for line in sys.stdin:
        signal.alarm(MAX_SECONDS + 5)  # in case the parent is gone, and cannot end a loop
        try:
            reply = read_file(Path(json.loads(line)), options).to_json()
        except UnreadableError as error:
            reply = {"reason": str(error)}
        except MemoryError:
            reply = {"reason": f"reading it needs more than the limit of {MAX_MEMORY // MEGABYTE:,} MB of memory"}
        signal.alarm(0)
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main(ReadOptions(sys.argv[1], tuple(sys.argv[2:])))
