"""Libraries on Duale AI, by the routes that the vendor has published: lasting ones, and each Task's attachments.

No route returns a document's content or its digest. So each document that is added to a lasting Library is tagged with
the digest of its content, to tell whether the file has changed, and with a digest of where the file is. A changed file
replaces only the documents that came from the same place, and never another that happens to have its name.
"""

import hashlib
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import anyio

from duale_tui.documents.walk import FoundFile, examine, walk
from duale_tui.live.attempts import WRONG_IDENTITY, retry, unreadable_reply
from duale_tui.live.bodies import portable
from duale_tui.live.session import Session
from duale_tui.live.uploads import Upload, UploadGuard, with_next_step
from duale_tui.sdk.backend import Progress
from duale_tui.sdk.errors import ProblemError, RefusedError, UsageError
from duale_tui.sdk.libraries import (
    FAULTS_OF_THE_FILE,
    DashboardOnlyError,
    FileProgress,
    RemoteDocument,
    RemoteLibrary,
    UploadStep,
)
from duale_tui.sdk.record import Record
from duale_tui.sdk.requests import Attachment, TaskId

MAX_FILES = 10_000
MAX_DOCUMENTS = 100_000
PAGE_SIZE = 500
UPLOADS_AT_ONCE = 8
FILES_AT_ONCE = 32
"""Those being uploaded, and those that are waited for while Duale AI reads them."""
CONTENT_TAG, SOURCE_TAG = "duale_tui_sha256", "duale_tui_source"
_ENDS_THE_UPLOAD = {"UNREACHABLE", "CONNECTION_LOST", "LIBRARY_DELETED", "LIBRARY_ACCESS_REVOKED"}


class _Libraries(Record):
    libraries: list[RemoteLibrary]


class _Page(Record):
    documents: list[RemoteDocument]
    next_cursor: str | None = None


class LiveLibraries:
    def __init__(self, session: Session, guard: UploadGuard) -> None:
        self._session, self._guard = session, guard

    async def libraries(self) -> list[RemoteLibrary]:
        listed = await self._session.library_request(_Libraries, "GET", [], "library:read")
        active = [library for library in listed.libraries if library.deleted_at is None]
        return sorted(active, key=lambda library: bool(re.fullmatch("agent/[^/]+/task/[^/]+", library.path)))

    async def find(self, name: str) -> RemoteLibrary:
        library = await self._named(name)
        if library:
            return library
        raise UsageError(f"No Library that this token may see is named {name[:300]!r}. See duale-tui library list.")

    async def documents(self, library: RemoteLibrary) -> list[RemoteDocument]:
        found: dict[str, RemoteDocument] = {}
        query: dict[str, object] = {"limit": PAGE_SIZE}
        cursors: set[str] = set()
        route = [library.id, "documents"]
        while True:
            page = await self._session.library_request(_Page, "GET", route, "library:read", query=query)
            found |= {each.document_id: with_next_step(each) for each in page.documents if each.deleted_at is None}
            if not page.next_cursor:
                return sorted(found.values(), key=lambda document: document.filename.casefold())
            if page.next_cursor in cursors or max(len(found), len(cursors)) > MAX_DOCUMENTS:
                raise RefusedError(unreadable_reply(f"a list that ends within {MAX_DOCUMENTS:,} documents").problem)
            cursors.add(page.next_cursor)
            query["cursor"] = page.next_cursor

    async def add(self, name: str, sources: Sequence[Path], report: Callable[[FileProgress], None]) -> RemoteLibrary:
        files = await anyio.to_thread.run_sync(_files_in, sources, abandon_on_cancel=True)
        library = await self._named(name) or await self._create_lasting(name)
        namesakes = defaultdict(list)
        for document in await self.documents(library):
            namesakes[document.filename].append(document)
        for file in files:
            report(FileProgress(file.name, UploadStep.WAITING))
        waiting, uploading = iter(files), anyio.Semaphore(UPLOADS_AT_ONCE)
        fatal: list[ProblemError] = []

        async def take_files() -> None:
            for file in waiting:
                try:
                    report(await self._add_file(library, file, namesakes[file.name], uploading, report))
                except (UsageError, ProblemError) as error:
                    if isinstance(error, ProblemError) and _would_fail_every_file(error):
                        fatal.append(error)
                        group.cancel_scope.cancel()
                        return
                    report(FileProgress(file.name, UploadStep.FAILED, note=str(error)))

        async with anyio.create_task_group() as group:
            for _ in range(FILES_AT_ONCE):
                group.start_soon(take_files)
        if fatal:
            raise fatal[0]
        return library

    async def delete(self, library: RemoteLibrary) -> None:
        try:
            await self._delete([library.id])
        except RefusedError as error:
            if not _is_forbidden(error):
                raise
            advice = (
                "An API token cannot delete a whole Library: that needs assurance level aal3, and a token has aal2. "
                "Delete it in the Dashboard."
            )
            raise DashboardOnlyError(error.problem.model_copy(update={"advice": advice})) from None

    async def delete_document(self, library: RemoteLibrary, document: RemoteDocument) -> None:
        await self._delete([library.id, "documents", document.document_id])

    async def attach(self, task_id: TaskId, file: Path, progress: Progress) -> Attachment:
        """Put a file into the Library that belongs to one Task."""
        upload = Upload(self._session, file, portable(file.name), lambda step: progress(str(step)))
        await upload.measure()
        reason = await self._guard.why_withheld(file, is_attachment=True)
        if reason:
            raise UsageError(f"Cannot attach {file}: {reason}, so it stays on this machine.")
        try:
            agent_id = await retry(self._session.agent_id, self._session.clock)
            library = await self._create(f"agent/{agent_id}/task/{task_id}")
            document = await upload.send(library.id)
            await upload.wait_until_read(library.id, document)
        except ProblemError as error:
            # Even if a reply was lost, the Task itself was certainly not sent.
            detail = f"{upload.name} was not attached. {error.problem.detail}"
            raise RefusedError(error.problem.model_copy(update={"detail": detail})) from None
        return Attachment(key=document.document_id, filename=upload.name, digest=upload.digest)

    async def _named(self, name: str) -> RemoteLibrary | None:
        found = [library for library in await self.libraries() if name in (library.id, library.path)]
        if len(found) > 1:
            ids = ", ".join(library.id for library in found)
            raise UsageError(f"{len(found)} Libraries have the path {name!r}. Give one of their IDs: {ids}.")
        return found[0] if found else None

    async def _create_lasting(self, path: str) -> RemoteLibrary:
        try:
            return await self._create(path)
        except RefusedError as error:
            held = self._session.credentials.held
            kind, _, agent_id = (held.identity if held else "").partition(":")
            own = f"agent/{agent_id}/"
            if not _is_forbidden(error) or kind != "agent" or path.startswith(own):
                raise
            advice = f"Default Grants cover only {own}*, so name it {own}{path}. Otherwise: {error.problem.next_step}"
            raise RefusedError(error.problem.model_copy(update={"advice": advice})) from None

    async def _create(self, path: str) -> RemoteLibrary:
        if not re.fullmatch(r"[^{}*]{1,300}", path) or not path.strip() or portable(path) != path:
            raise UsageError("A Library's path is 1 to 300 characters of text, without {, } or *.")
        return await self._session.library_request(
            RemoteLibrary, "POST", [], f"library:write on {path}", {"path": path}
        )

    async def _delete(self, route: list[str]) -> None:
        try:
            await self._session.library_request(Record, "DELETE", route, "library:delete")
        except ProblemError as error:
            if error.problem.status != 404:  # it is gone, perhaps by an attempt whose reply was lost
                raise

    async def _add_file(
        self,
        library: RemoteLibrary,
        file: FoundFile,
        namesakes: list[RemoteDocument],
        uploading: anyio.Semaphore,
        report: Callable[[FileProgress], None],
    ) -> FileProgress:
        if file.why_skipped:
            return _skipped(file.name, file.why_skipped)
        upload, source = Upload(self._session, file.path, file.name, report), _source_of(file.path)
        async with uploading:
            await upload.measure()
            earlier = _same_content(namesakes, upload.digest)
            reason = "" if earlier else await self._guard.why_withheld(file.path, is_attachment=False)
            if reason:
                return _skipped(file.name, reason)
            document = earlier or await upload.send(library.id, {CONTENT_TAG: upload.digest, SOURCE_TAG: source})
        await upload.wait_until_read(library.id, document)
        others = [each for each in namesakes if each.document_id != document.document_id]
        outdated = [each for each in others if each.tags.get(SOURCE_TAG) == source]
        step = UploadStep.UNCHANGED if earlier else UploadStep.ADDED
        try:
            for each in outdated:
                await self.delete_document(library, each)
        except ProblemError as error:
            return FileProgress(file.name, step, note=f"Its earlier version is still in the Library. {error}")
        if earlier:
            return FileProgress(file.name, step)
        note = "The Library has another document of this name, from elsewhere. It was kept."
        step = UploadStep.REPLACED if outdated else step
        return FileProgress(file.name, step, note=note if others != outdated else "")


def _skipped(name: str, reason: str) -> FileProgress:
    return FileProgress(name, UploadStep.SKIPPED, note=f"{reason[0].upper()}{reason[1:]}.")


def _is_forbidden(error: RefusedError) -> bool:
    """A 403 may also be for a billing limit, or for the token of another identity."""
    return error.problem.status == 403 and error.problem.error_code not in ("BILLING_LIMIT_EXCEEDED", WRONG_IDENTITY)


def _would_fail_every_file(error: ProblemError) -> bool:
    problem = error.problem
    refused = problem.status in (401, 403) and problem.error_code not in FAULTS_OF_THE_FILE
    return refused or problem.error_code in _ENDS_THE_UPLOAD


def _same_content(documents: list[RemoteDocument], digest: str) -> RemoteDocument | None:
    """Return a document that makes an upload of this content needless, one that has not failed if possible."""
    same = [document for document in documents if document.tags.get(CONTENT_TAG) == digest]
    sound = [document for document in same if document.failure is None]
    hopeless = [each for each in same if each.failure and each.failure.error_code in FAULTS_OF_THE_FILE]
    return next(iter(sound + hopeless), None)


def _source_of(file: Path) -> str:
    # A digest, since a path can name a person or a client.
    return hashlib.sha256(os.fsencode(file)).hexdigest()[:16]


def _files_in(sources: Sequence[Path]) -> list[FoundFile]:
    files: dict[str, FoundFile] = {}
    for source in sources:
        if not source.exists():
            raise UsageError(f"Cannot upload {source}: there is no such file or folder.")
        root = source.resolve()
        found = walk(root) if root.is_dir() else [examine(source)._replace(path=root)]
        for each in islice(found, MAX_FILES + 1):
            file = each._replace(name=_name(each.name))
            other = files.setdefault(file.name, file)
            if other.path != file.path:
                raise UsageError(f"{other.path} and {file.path} would both be {file.name}. Give a folder with both.")
        if len(files) > MAX_FILES:
            raise UsageError(f"There are more than {MAX_FILES:,} files. Upload one smaller folder at a time.")
    if not files:
        raise UsageError(f"There are no files to upload in {', '.join(map(str, sources))}.")
    return list(files.values())


def _name(path: str) -> str:
    # macOS and Linux spell accents differently, and the same folder must have the same names from either.
    return unicodedata.normalize("NFC", portable(path))
