"""What the tests of child processes have a child do."""

import os
import subprocess
import sys
import time


def errand(name, *arguments, on_progress=None):
    match name:
        case "echo":
            print("A library that prints.", flush=True)
            return [os.getpid(), *arguments]
        case "count":
            for done in range(arguments[0]):
                time.sleep(0.1)
                on_progress(done, arguments[0])
        case "start a program":
            on_progress(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid)
            time.sleep(600)
        case "hang":
            time.sleep(600)
        case "crash":
            os.abort()
        case "use all memory":
            raise MemoryError
    return None
