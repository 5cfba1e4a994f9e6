"""Copies of documents, and the text read from them, kept once for each content and erased with their last holder.

A *holder* is whoever needs a document under some name: a Task that has it attached, or a Library that has it in its
folder. `documents.db` has a row for each such use. `documents/DIGEST/` has the bytes, if a holder asked for a copy,
and the text, once it has been read. These are files and not rows, so that erasing one rewrites nothing else.

Processes share the store, and the database's write lock orders them. Two rules keep it sound if one is killed:

- A use is recorded before its files are written, so nobody takes them for unused, and none outlives its holders.
- Files are removed inside the transaction that deletes their last use. If that fails, the use says what is left to do.
"""

import hashlib
import itertools
import json
import shutil
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from sqlite3 import Connection
from tempfile import TemporaryDirectory
from typing import NamedTuple

import anyio

from duale_tui.documents.readers import Document
from duale_tui.documents.readers.formats import suffix_of
from duale_tui.documents.walk import stamp_of
from duale_tui.files import replace_whole
from duale_tui.sdk.errors import DualeError, StorageError
from duale_tui.storage.database import Database, open_database, storage_faults

FILE_NAME = "documents.db"
MAX_SUFFIX = 16

_NAMES = "names"
_MIGRATIONS = [
    """
    CREATE TABLE uses (
        holder TEXT NOT NULL, name TEXT NOT NULL, digest TEXT NOT NULL,
        has_copy INTEGER NOT NULL,  -- whether the holder needs the bytes, and not only the text
        PRIMARY KEY (holder, name)
    ) WITHOUT ROWID;
    CREATE INDEX uses_of_a_content ON uses (digest)
    """
]


class StoredFile(NamedTuple):
    name: str
    digest: str
    path: Path


class TextKey(NamedTuple):
    """All that decides which text a file gives."""

    digest: str
    suffix: str
    fingerprint: str
    """That of the `ReadOptions`."""


def digest_of(file: Path) -> str:
    """Return the SHA-256 of a regular file's bytes, or raise `OSError`. An unchanged file is not read again."""
    return _digest(file, stamp_of(file.stat()))


@lru_cache(maxsize=4_096)
def _digest(file: Path, _stamp: str) -> str:
    with file.open("rb", buffering=0) as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def format_suffix(name: str) -> str:
    """Return as much of a file's name as a reader needs to know its format."""
    return suffix_of(name)[:MAX_SUFFIX]


class DocumentStore:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self.folder = database, folder
        self._thread = anyio.CapacityLimiter(1)

    async def add(self, holder: str, name: str, file: Path) -> StoredFile:
        """Keep a copy of `file`. Its name differs from `name` only if the holder has other bytes under that."""
        digest = await anyio.to_thread.run_sync(digest_of, file, limiter=self._thread)
        stored = await self._record(holder, name, digest)
        if await anyio.to_thread.run_sync(self._copy_in, file, stored, limiter=self._thread):
            return stored
        await self.release([holder], [stored.name])
        return await self.add(holder, name, file)

    async def add_made(self, holder: str, name: str, content: bytes) -> Path:
        """Keep content that has no file of its own, and return one called `name`, which lasts as long as the copy."""
        stored = await self._record(holder, name, hashlib.sha256(content).hexdigest())
        link = stored.path.parent / _NAMES / name

        def write() -> None:
            self._write_copy(stored.path, content)
            with storage_faults(link):
                link.parent.mkdir(mode=0o700, exist_ok=True)
                with suppress(FileExistsError):
                    link.symlink_to(Path("..", stored.path.name))

        await anyio.to_thread.run_sync(write, limiter=self._thread)
        return link

    async def files_of(self, holder: str) -> dict[str, StoredFile]:
        """Return what a holder uses, by name. A path is there only for what was given to `add`."""
        query = "SELECT name, digest FROM uses WHERE holder = ?"
        rows = await self._database.read(lambda db: db.execute(query, [holder]).fetchall())
        return {name: self._stored(name, digest) for name, digest in rows}

    async def names_held(self, prefix: str) -> dict[str, set[str]]:
        """Return the names in use, for each holder that starts with `prefix`."""

        def read(db: Connection) -> dict[str, set[str]]:
            names: dict[str, set[str]] = {}
            query = "SELECT holder, name FROM uses WHERE holder BETWEEN ? AND ?"
            for holder, name in db.execute(query, (prefix, prefix + chr(0x10FFFF))):
                names.setdefault(holder, set()).add(name)
            return names

        return await self._database.read(read)

    async def hold(self, holder: str, name: str, digest: str) -> None:
        """Have the text of a file kept, with no copy of its bytes. What the name stood for before is let go."""

        def record(db: Connection) -> None:
            earlier = _digests(db, [(holder, name)])
            db.execute("INSERT OR REPLACE INTO uses VALUES (?, ?, ?, 0)", (holder, name, digest))
            self._remove_unused(db, earlier)

        await self._database.write(record, durable=False)

    async def release(self, holders: Collection[str], names: Collection[str] | None = None) -> None:
        """End these holders' uses of `names`, or all their uses, and erase what nobody else needs."""

        def uses(db: Connection) -> list[tuple[str, str]]:
            query = "SELECT name FROM uses WHERE holder = ?"
            held = [(holder, name) for holder in holders for (name,) in db.execute(query, [holder])]
            return [(holder, name) for holder, name in held if names is None or name in names]

        def remove(db: Connection) -> None:
            ended = uses(db)
            digests = _digests(db, ended)
            db.executemany("DELETE FROM uses WHERE holder = ? AND name = ?", ended)
            self._remove_unused(db, digests)

        if await self._database.read(uses):
            await self._database.erase(remove)

    def kept_text(self, key: TextKey) -> Document | None:
        """This reads the disk. Text that is missing, damaged or read with other options is simply read again."""
        try:
            fingerprint, fields = json.loads(self._text_file(key).read_bytes())
        except (OSError, ValueError):
            return None
        return Document.from_json(fields) if fingerprint == key.fingerprint else None

    async def keep_text(self, key: TextKey, document: Document) -> bool:
        """Return whether it was kept, which it is only while somebody holds the document."""

        def write(db: Connection) -> bool:
            if not db.execute("SELECT 1 FROM uses WHERE digest = ?", [key.digest]).fetchone():
                return False
            file = self._text_file(key)
            self._make_folder_of(file)
            file.touch(mode=0o600)
            file.write_bytes(json.dumps([key.fingerprint, document.to_json()], ensure_ascii=False).encode())
            return True

        try:
            return await self._database.write(write, durable=False)
        except StorageError:  # a full disk is no reason to refuse a document that has been read
            return False

    async def _record(self, holder: str, name: str, digest: str) -> StoredFile:
        def record(db: Connection) -> StoredFile:
            free_name = _name_for(db, holder, name, digest)
            db.execute("INSERT OR IGNORE INTO uses VALUES (?, ?, ?, 1)", (holder, free_name, digest))
            return self._stored(free_name, digest)

        return await self._database.write(record)

    def _stored(self, name: str, digest: str) -> StoredFile:
        return StoredFile(name, digest, self.folder / digest / f"document{format_suffix(name)}")

    def _text_file(self, key: TextKey) -> Path:
        return self.folder / key.digest / f"text{key.suffix}.json"

    def _make_folder_of(self, file: Path) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        file.parent.mkdir(mode=0o700, exist_ok=True)

    def _copy_in(self, file: Path, stored: StoredFile) -> bool:
        """Return False if the file has changed since its digest was taken."""
        if stored.path.exists():
            return True
        content = file.read_bytes()
        if hashlib.sha256(content).hexdigest() != stored.digest:
            _digest.cache_clear()  # a change within one tick of the disk's clock leaves the stamp as it was
            return False
        self._write_copy(stored.path, content)
        return True

    def _write_copy(self, copy: Path, content: bytes) -> None:
        with storage_faults(copy):
            if not copy.exists():
                self._make_folder_of(copy)
                replace_whole(copy, content, private=True)
                copy.chmod(0o400)  # the user can open it in an editor, and other Tasks rely on its digest

    def _remove_unused(self, db: Connection, digests: Iterable[str]) -> None:
        for digest in digests:
            (needs_copy,) = db.execute("SELECT max(has_copy) FROM uses WHERE digest = ?", [digest]).fetchone()
            if needs_copy is None:
                with suppress(FileNotFoundError):
                    shutil.rmtree(self.folder / digest)
            elif not needs_copy:
                shutil.rmtree(self.folder / digest / _NAMES, ignore_errors=True)
                for copy in (self.folder / digest).glob("document*"):
                    copy.unlink()


@asynccontextmanager
async def open_store(data_dir: Path | None) -> AsyncIterator[DocumentStore]:
    """With no data folder, the store is private and lasts until the block ends."""
    with ExitStack() as stack:
        parent = data_dir or Path(stack.enter_context(TemporaryDirectory(prefix="duale-tui-")))
        async with open_database(data_dir and data_dir / FILE_NAME, _MIGRATIONS) as database:
            yield DocumentStore(database, parent / "documents")


@asynccontextmanager
async def made_attachment(data_dir: Path | None, task_id: str, name: str, content: bytes) -> AsyncIterator[Path]:
    """Yield a file with this content, for the block to start a Task with. It is kept with that Task, to run it again.

    The path depends on the name and the bytes alone, so a repeated Task ID is the same request if its content is.
    """
    async with open_store(data_dir) as store:
        earlier = await store.files_of(task_id)
        try:
            yield await store.add_made(task_id, name, content)
        except DualeError:  # no Task was recorded, so nobody could forget it
            added = (await store.files_of(task_id)).keys() - earlier.keys()
            await store.release([task_id], added)
            raise


def _digests(db: Connection, uses: Iterable[tuple[str, str]]) -> set[str]:
    query = "SELECT digest FROM uses WHERE holder = ? AND name = ?"
    return {digest for use in uses for (digest,) in db.execute(query, use)}


def _name_for(db: Connection, holder: str, name: str, digest: str) -> str:
    """Return `name`, or else "NAME-2.EXT" and so on: the first that is free, or has these bytes already."""
    path = PurePosixPath(name)
    numbered = (f"{path.stem}-{number}{path.suffix}" for number in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if _digests(db, [(holder, each)]) <= {digest})
