"""The Tools on offer: those that a program passed, and those of the `--tools` file, loaded again when it changes.

The file and the modules beside it that it imports are loaded together, and unloaded together. Each Task's start looks
at their sizes and times. A load that fails or hangs changes nothing: the earlier Tools and modules stay.
"""

import importlib
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from types import ModuleType

import anyio

from duale_tui.sdk.errors import UsageError, with_causes
from duale_tui.text.redaction import secrets_among, without, without_spelled_out
from duale_tui.toolhost.tools import SdkTool, ToolFunction, by_name

LOAD_SECONDS = 30.0


class ToolSet:
    def __init__(self, passed: Sequence[SdkTool] = (), file: Path | None = None, secrets: Sequence[str] = ()) -> None:
        """Raise `UsageError` if the file cannot be loaded, or a Tool could not be published."""
        self.file = file
        self.fault: str | None = None
        """Why the file as it now stands is not in use."""
        self.pauses_before_retry = True
        """False in an application's tests, which should neither sleep nor have to move a clock for it."""
        self._passed, self._secrets = passed, secrets
        self._modules: dict[str, ModuleType] = {}
        """Those beside the file that it imported. They are the user's code too, and are loaded again with it."""
        self._known_modules: set[str] = set()
        self._stamps: dict[Path, tuple[int, int] | None] = {}
        self._loaded_at_ns = 0
        self._is_new = False
        self._loading = anyio.Lock()
        self._one_thread = threading.Lock()
        self.tools: Mapping[str, SdkTool] = self._load(file) if file else by_name(passed)

    async def refresh(self) -> None:
        """Take up a changed file. After a fault the old Tools stay."""
        if self.file is None:
            return
        async with self._loading:
            # A broken file is always tried again: the cure may lie elsewhere, as with a package that was missing.
            if not self._has_changed(self.file) and not self.fault:
                return
            fault: str | None = f"{self.file} did not finish loading in {LOAD_SECONDS:g} seconds."
            if not self._one_thread.locked():
                with anyio.move_on_after(LOAD_SECONDS):
                    try:
                        self.tools = await anyio.to_thread.run_sync(self._load, self.file, abandon_on_cancel=True)
                        fault, self._is_new = None, True
                    except UsageError as error:
                        fault = str(error)
            self.fault = fault

    def take_notice(self) -> str | None:
        """Return what the user should be told of the file as a Task starts. A fault is told to every Task."""
        is_new, self._is_new = self._is_new, False
        if self.file and self.fault:
            return f"{self.file.name} changed and cannot be loaded, so this Task has the earlier Tools. {self.fault}"
        return f"{self.file.name} changed, and was loaded again for this Task." if self.file and is_new else None

    def without_secrets(self, text: str, namespaces: Iterable[Mapping[str, object]] = ()) -> str:
        """Hide our own keys, those in the environment or in `namespaces`, and any that the text spells out."""
        named = [pair for names in (os.environ, *namespaces) for pair in list(names.items())]
        return without_spelled_out(without([*self._secrets, *secrets_among(named)], text))

    def _has_changed(self, file: Path) -> bool:
        # A Tool may import a module only when it is called, which is after the file was loaded.
        late = _imported_from(file.resolve().parent, self._known_modules)
        self._modules, self._known_modules = self._modules | late, set(sys.modules)
        for source, stamp in _stamps_of(_sources(late)).items():
            self._stamps[source] = stamp if stamp and stamp[0] < self._loaded_at_ns else None
        return self._stamps != _stamps_of(self._stamps)

    def _load(self, file: Path) -> dict[str, SdkTool]:
        with self._one_thread:
            # Taken before the file is read, so that a save meanwhile is seen next time.
            stamps, began_ns = _stamps_of([file]), time.time_ns()
            _unload(self._modules)
            before = set(sys.modules)
            try:
                tools = by_name([*self._passed, *load_tools(file)])
            except UsageError as error:
                _unload(_imported_from(file.resolve().parent, before))
                sys.modules.update(self._modules)
                raise UsageError(self.without_secrets(str(error), variables_around(error))) from None
            self._modules, self._known_modules = _imported_from(file.resolve().parent, before), set(sys.modules)
            self._stamps, self._loaded_at_ns = _stamps_of(_sources(self._modules)) | stamps, began_ns
            return tools


def variables_around(error: BaseException) -> Iterator[Mapping[str, object]]:
    """Yield the global variables of each module that an exception and its causes passed through."""
    for cause in with_causes(error):
        for frame, _ in traceback.walk_tb(cause.__traceback__):
            yield frame.f_globals


def load_tools(path: Path) -> list[SdkTool]:
    """Run a Python file, and return the Tools that it defines or imports."""
    found = [value for value in vars(_run_file(path)).values() if isinstance(value, ToolFunction)]
    if not found:
        raise UsageError(f"{path} has no Tools. Mark a function with @tool, from duale_tui.")
    return list(by_name(found).values())


def _run_file(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the Tools file {path}: {error.strerror}.") from None
    # Under its own name, a file called email.py would replace the standard module.
    module = ModuleType(f"duale_tui_tools_{path.stem}")
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module
    folder = str(path.resolve().parent)
    if folder not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()
    try:
        with redirect_stdout(sys.stderr):  # stdout is for the answer
            exec(compile(source, module.__file__, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise UsageError(_load_fault(module.__file__, error)) from error
    return module


def _load_fault(file: str, error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.lineno:
        return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}"
    # The innermost line of the user's own, which may be in a module beside the file.
    folder = Path(file).resolve().parent
    places = [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename == file or _is_beside(folder, frame.f_globals)
    ]
    cause = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    return f"{places[-1] if places else file}: {cause}"


def _is_beside(folder: Path, module: Mapping[str, object]) -> bool:
    """Whether a module was found through `folder`, which leaves out those of a venv inside it."""
    top, source = str(module.get("__name__")).partition(".")[0], Path(str(module.get("__file__")))
    ours = top == __name__.partition(".")[0]
    return not ours and source.suffix == ".py" and source.with_suffix("").is_relative_to(folder / top)


def _imported_from(folder: Path, before: set[str]) -> dict[str, ModuleType]:
    new = {name: module for name, module in sys.modules.copy().items() if name not in before}
    return {name: module for name, module in new.items() if _is_beside(folder, getattr(module, "__dict__", {}))}


def _sources(modules: Mapping[str, ModuleType]) -> list[Path]:
    return [Path(module.__file__ or "") for module in modules.values()]


def _unload(modules: Mapping[str, ModuleType]) -> None:
    for name, module in modules.items():
        sys.modules.pop(name, None)
        # Python trusts compiled code whose source has the same size and was saved in the same second.
        if module.__spec__ and module.__spec__.cached:
            with suppress(OSError):
                Path(module.__spec__.cached).unlink()


def _stamps_of(files: Iterable[Path]) -> dict[Path, tuple[int, int] | None]:
    stamps: dict[Path, tuple[int, int] | None] = dict.fromkeys(files)
    for file in stamps:
        with suppress(OSError):
            status = file.stat()
            stamps[file] = status.st_mtime_ns, status.st_size
    return stamps
