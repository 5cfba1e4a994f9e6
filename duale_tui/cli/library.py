"""`duale-tui library`: Libraries on Duale AI."""

from argparse import Namespace
from collections.abc import Sequence

from rich.filesize import decimal

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.progress import Progress
from duale_tui.cli.session import without_tools
from duale_tui.config.settings import Settings
from duale_tui.connect import open_backends
from duale_tui.files import typed_path
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.clock import SystemClock
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.libraries import (
    RESTORABLE,
    DashboardOnlyError,
    FileProgress,
    RemoteDocument,
    RemoteLibraries,
    RemoteLibrary,
    UploadStep,
    upload_summary,
)
from duale_tui.text.cleaning import one_line
from duale_tui.wording import counted


async def main(arguments: Namespace, settings: Settings) -> Exit:
    action = {"list": _list, "show": _show, "add": _add, "remove": _remove}[arguments.action]
    if settings.from_flag("backend") and not capabilities_of(settings.origin()).runs_remotely:
        raise UsageError(f"This command is for Duale AI. A {settings.backend} Library is a folder: use --library DIR.")
    live = without_tools(settings).model_copy(update={"backend": "live"})
    async with open_backends(live, SystemClock()) as backends:
        return await action(arguments, await backends.remote_libraries(live.origin()))


async def _list(arguments: Namespace, libraries: RemoteLibraries) -> Exit:
    found = await libraries.libraries()
    for each in found:
        if arguments.json:
            console.json_line(each.model_dump(mode="json"))
        else:
            day = f"{each.created_at.astimezone():%Y-%m-%d}" if each.created_at else ""
            console.line(f"{one_line(each.id)}  {day:10}  {one_line(each.path, 300)}")
    if not found and not arguments.json:
        console.remark("This token sees no Libraries. To make one: duale-tui library add NAME FOLDER")
    return Exit.OK


async def _show(arguments: Namespace, libraries: RemoteLibraries) -> Exit:
    chosen = await libraries.find(arguments.name)
    documents = await libraries.documents(chosen)
    for document in documents:
        if arguments.json:
            console.json_line(document.model_dump(mode="json"))
            continue
        label, size = document.label, decimal(document.size_bytes) if document.size_bytes else ""
        console.line(f"{one_line(document.document_id)}  {label:17} {size:>9}  {one_line(document.filename, 500)}")
        if document.failure:
            console.line(f"  {one_line(str(document.failure), 2000)}")
    if not arguments.json:
        console.remark(f"{one_line(chosen.path, 300)} has {counted(len(documents), 'document')}.")
    return Exit.OK


async def _add(arguments: Namespace, libraries: RemoteLibraries) -> Exit:
    files: dict[str, FileProgress] = {}
    ended: set[str] = set()
    bar = Progress()

    def report(file: FileProgress) -> None:
        files[file.name] = file
        if file.is_final:
            ended.add(file.name)
            bar.clear()
            note = f": {one_line(file.note, 2000)}" if file.note else ""
            console.line(f"{file.label} {one_line(file.name, 500)}{note}")
        if file.step is not UploadStep.WAITING:
            bar.show(len(ended), len(files), f"{len(ended):,} of {len(files):,} · {one_line(str(file))}")

    try:
        chosen = await libraries.add(arguments.name, [*map(typed_path, arguments.paths)], report)
    except BaseException:
        bar.clear()
        if files:
            console.remark(f"{upload_summary(files.values())} Run the command again to upload the rest.")
        raise
    bar.clear()
    console.remark(f"{one_line(chosen.path, 300)}: {upload_summary(files.values())}")
    return Exit.FAILED if any(file.step is UploadStep.FAILED for file in files.values()) else Exit.OK


async def _remove(arguments: Namespace, libraries: RemoteLibraries) -> Exit:
    chosen = await libraries.find(arguments.name)
    documents, path = await libraries.documents(chosen), one_line(chosen.path, 300)
    named = {each.document_id: each for each in (_named(name, documents) for name in arguments.documents)}
    if named:
        question = f"Delete {', '.join(one_line(each.filename) for each in named.values())} from {path}? {RESTORABLE}"
    else:
        question = f"Delete the Library {path} and its {counted(len(documents), 'document')} from Duale AI?"
    if not (arguments.yes or console.confirm(question)):
        console.remark("Nothing was deleted.")
        return Exit.FAILED
    if named:
        await _delete_documents(libraries, chosen, list(named.values()))
        return Exit.OK
    try:
        await libraries.delete(chosen)
    except DashboardOnlyError as error:
        console.complain(error)
        offer = f"Delete its {counted(len(documents), 'document')} instead? {RESTORABLE}"
        if not documents or not (arguments.yes or console.confirm(offer)):
            return Exit.FAILED
        await _delete_documents(libraries, chosen, documents)
        console.line(f"The Library {path} is now empty. Only the Dashboard can delete it.")
    else:
        console.line(f"Deleted the Library {path}.")
    return Exit.OK


async def _delete_documents(
    libraries: RemoteLibraries, library: RemoteLibrary, documents: Sequence[RemoteDocument]
) -> None:
    for document in documents:
        await libraries.delete_document(library, document)
        console.line(f"Deleted {one_line(document.filename, 500)}.")


def _named(name: str, documents: Sequence[RemoteDocument]) -> RemoteDocument:
    found = [document for document in documents if name in (document.document_id, document.filename)]
    if len(found) > 1:
        ids = ", ".join(document.document_id for document in found)
        raise UsageError(f"{len(found)} documents are named {name!r}. Give one of their IDs: {ids}.")
    if not found:
        raise UsageError(f"That Library has no document {name[:500]!r}. See duale-tui library show.")
    return found[0]
