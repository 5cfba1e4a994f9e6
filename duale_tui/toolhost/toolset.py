"""The Tools on offer: those that a program passed, and those of the `--tools` file, loaded again when it changes."""

import importlib
import sys
import traceback
from collections.abc import Iterable, Mapping, Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from types import ModuleType

import anyio

from duale_tui.sdk.errors import UsageError
from duale_tui.toolhost.tools import SdkTool, ToolFunction, by_name


class ToolSet:
    def __init__(self, passed: Sequence[SdkTool] = (), file: Path | None = None) -> None:
        """Raise `UsageError` if the file cannot be loaded, or a Tool could not be published."""
        self.file = file
        self.fault: str | None = None
        """Why the file as it now stands is not in use."""
        self._passed = passed
        self._modules: dict[str, ModuleType] = {}
        """Those beside the file that it imported. They are the user's code too, and are loaded again with it."""
        self._stamps: dict[Path, tuple[int, int] | None] = {}
        self._loading = anyio.Lock()
        self.tools: Mapping[str, SdkTool] = self._load(file) if file else by_name(passed)

    async def refresh(self) -> str | None:
        """Take up a changed file, and return what the user should be told. After a fault the old Tools stay."""
        if self.file is None:
            return None
        async with self._loading:
            # A broken file is always tried again: the cure may lie elsewhere, as with a package that was missing.
            if not self.fault and self._stamps == _stamps_of(self._stamps):
                return None
            try:
                self.tools, self.fault = await anyio.to_thread.run_sync(self._load, self.file), None
            except UsageError as error:
                self.fault = str(error)
                return f"{self.file.name} changed and cannot be loaded, so this Task has the earlier Tools. {error}"
            return f"{self.file.name} changed, and was loaded again for this Task."

    def _load(self, file: Path) -> dict[str, SdkTool]:
        stamps = _stamps_of([file])  # before it is read, so that a save meanwhile is seen next time
        _unload(self._modules)
        before = set(sys.modules)
        try:
            tools = by_name([*self._passed, *load_tools(file)])
        except UsageError:
            _unload(_imported_from(file.resolve().parent, before))
            sys.modules.update(self._modules)
            raise
        self._modules = _imported_from(file.resolve().parent, before)
        self._stamps = _stamps_of(Path(module.__file__ or "") for module in self._modules.values()) | stamps
        return tools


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
    if (folder := str(path.resolve().parent)) not in sys.path:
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
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    cause = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    return f"{file}, line {lines[-1]}: {cause}" if lines else f"{file}: {cause}"


def _imported_from(folder: Path, before: set[str]) -> dict[str, ModuleType]:
    """Return the new modules that were found through `folder`, which leaves out those of a venv inside it."""

    def is_beside(name: str, module: ModuleType) -> bool:
        top, source = name.partition(".")[0], Path(getattr(module, "__file__", None) or "")
        ours = top == __name__.partition(".")[0]
        return not ours and source.suffix == ".py" and source.with_suffix("").is_relative_to(folder / top)

    return {name: each for name, each in sys.modules.copy().items() if name not in before and is_beside(name, each)}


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
