"""Office and OpenDocument files, which are ZIP archives of XML parts that refer to one another."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError, fromstring, iterparse

from duale_tui.documents.readers.document import MAX_NESTING, MEGABYTE, TOO_DEEP, UnreadableError
from duale_tui.documents.readers.formats import OLE_SIGNATURE

MAX_UNPACKED_BYTES = 200 * MEGABYTE
MAX_PART_BYTES = 50 * MEGABYTE

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, OverflowError, ValueError)


class Package:
    """Names lose their namespaces, so that Strict and Transitional files read alike. A reference keeps "r:"."""

    def __init__(self, data: bytes) -> None:
        if data.startswith(OLE_SIGNATURE):
            raise UnreadableError("it is encrypted, or in Office's old format (save it again in the new one)")
        try:
            self._archive = zipfile.ZipFile(io.BytesIO(data))
        except _ZIP_ERRORS as error:
            raise UnreadableError("it is damaged (it is not a whole ZIP archive)") from error
        self._members = {member.filename.replace("\\", "/").lower(): member for member in self._archive.infolist()}
        if sum(member.file_size for member in self._members.values()) > MAX_UNPACKED_BYTES:
            raise UnreadableError(f"it unpacks to more than {MAX_UNPACKED_BYTES // MEGABYTE} MB")
        self._relations: dict[str, dict[str, tuple[str, str]]] = {}
        if "meta-inf/manifest.xml" in self and b"encryption-data" in self.unpacked("meta-inf/manifest.xml"):
            raise UnreadableError("it is encrypted")

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._members

    def xml(self, name: str) -> Element:
        """Return a part's root, which is empty if there is no such part."""
        if name not in self:
            return Element("missing")
        return parsed_xml(self.unpacked(name), name)

    def streamed(self, name: str, *tags: str) -> Iterator[Element]:
        """Yield each element with one of these tags as it ends, and drop it, for a part too large to hold as a tree."""
        if name not in self:
            return
        data = self.unpacked(name, MAX_UNPACKED_BYTES)
        open_elements: list[Element] = []
        with _parsing(data, name):
            for event, element in iterparse(io.BytesIO(data), ("start", "end")):
                if event == "start":
                    open_elements.append(element)
                    continue
                open_elements.pop()
                if open_elements and _local(element.tag) in tags:
                    open_elements[-1].remove(element)
                    yield without_namespaces(element)

    def names(self) -> list[str]:
        return list(self._members)

    def with_parts(self, parts: dict[str, bytes]) -> bytes:
        """Return a copy of the archive in which these parts are replaced."""
        replaced = {name.lower(): content for name, content in parts.items()}
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w") as archive:
            for name, member in self._members.items():
                archive.writestr(member.filename, replaced.get(name) or self.unpacked(name, MAX_UNPACKED_BYTES))
        return copy.getvalue()

    def main_part(self) -> str:
        for name in self.related("", "officeDocument"):
            if name in self:
                return name
        raise UnreadableError("it is damaged (its main part is missing)")

    def title(self) -> str:
        return self.related_xml("", "core-properties").findtext("title", "")

    def related_xml(self, part: str, kind: str) -> Element:
        return self.xml(next(iter(self.related(part, kind)), ""))

    def related(self, part: str, *kinds: str) -> list[str]:
        """Return the names of the parts of these kinds that `part` refers to."""
        return [name for kind, name in self._relations_of(part).values() if kind in kinds]

    def target(self, part: str, reference: str | None) -> str:
        return self._relations_of(part).get(reference or "", ("", ""))[1]

    def unpacked(self, name: str, limit: int = MAX_PART_BYTES) -> bytes:
        member = self._members[name.lower()]
        if member.flag_bits & 1:
            raise UnreadableError("it is encrypted")
        if member.file_size > limit:
            raise UnreadableError(f"its part {name} unpacks to more than {limit // MEGABYTE} MB")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnreadableError(f"it is damaged ({name} is packed in an unknown way)")
        try:
            with self._archive.open(member) as file:
                return file.read(member.file_size)  # With no size given, a member that lies would be unpacked whole.
        except _ZIP_ERRORS as error:
            raise UnreadableError(f"it is damaged ({name} cannot be unpacked)") from error

    def _relations_of(self, part: str) -> dict[str, tuple[str, str]]:
        if part not in self._relations:
            folder, name = posixpath.split(part)
            self._relations[part] = {
                relation.get("Id", ""): (
                    posixpath.basename(relation.get("Type", "")),
                    posixpath.normpath(posixpath.join(folder, unquote(relation.get("Target", "")))).lstrip("/"),
                )
                for relation in self.xml(posixpath.join(folder, "_rels", f"{name}.rels"))
            }
        return self._relations[part]


def parsed_xml(data: bytes, name: str) -> Element:
    with _parsing(data, name):
        return without_namespaces(fromstring(data))


def without_namespaces(root: Element) -> Element:
    level = [root]
    for _ in range(MAX_NESTING):
        for element in level:
            element.tag = _local(element.tag)
            attributes = element.items()
            if attributes:
                element.attrib = {_local(key): value for key, value in attributes}
        level = [child for element in level for child in element]
        if not level:
            return root
    raise UnreadableError(TOO_DEEP)


@contextmanager
def _parsing(data: bytes, name: str) -> Iterator[None]:
    if b"<!ENTITY" in data:
        raise UnreadableError(f"it is damaged ({name} declares XML entities)")
    try:
        yield
    except (ParseError, LookupError, ValueError) as error:
        raise UnreadableError(f"it is damaged ({name} is not well-formed XML)") from error


def outermost(element: Element, *tags: str) -> Iterator[Element]:
    """Yield the elements with these tags that are inside no other, whatever wraps them."""
    for child in element:
        if child.tag in tags:
            yield child
        else:
            yield from outermost(child, *tags)


def attribute(element: Element | None, path: str, name: str = "val") -> str | None:
    found = None if element is None else element.find(path)
    return None if found is None else found.get(name)


@lru_cache(maxsize=4096)
def _local(name: str) -> str:
    namespace, _, local = name.rpartition("}")
    return f"r:{local}" if namespace.endswith("/relationships") and local[:1].islower() else local
