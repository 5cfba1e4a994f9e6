"""The routes inside the Library tunnel, and the file store that their presigned addresses point to."""

import hashlib
import mimetypes
import secrets
import time
import uuid
from datetime import timedelta
from pathlib import Path

from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from duale_tui.sdk.errors import DualeError
from tests.gateway.faults import ProblemReply
from tests.gateway.front import TENANT

PART_BYTES = 512 << 10


class Libraries:
    """A document moves on one status each time that it is read, alone or in a list."""

    def __init__(self, recorder, backend, folder):
        self.signature = secrets.token_hex(16)
        """The secret in each presigned address."""
        self._recorder, self._backend, self._folder = recorder, backend, folder
        self._libraries, self._documents, self._statuses, self._parts, self._attachments = {}, {}, {}, {}, {}
        self.store = Route("/store/{upload_id}/{number:int}", recorder.route("part", self._put), methods=["PUT"])
        routes = [
            ("POST", "", "library", self._create_library),
            ("GET", "", "list_libraries", self._list_libraries),
            ("POST", "/document-uploads", "upload", self._plan),
            ("GET", "/{library_id}", "read_library", self._read_library),
            ("PATCH", "/{library_id}", "patch_library", self._patch_library),
            ("DELETE", "/{library_id}", "delete_library", self._delete_library),
            ("POST", "/{library_id}/documents", "document", self._create_document),
            ("GET", "/{library_id}/documents", "list_documents", self._list_documents),
            ("GET", "/{library_id}/documents/{document_id}", "poll", self._poll),
            ("DELETE", "/{library_id}/documents/{document_id}", "delete_document", self._delete_document),
        ]
        self.app = recorder.app(
            [
                Route(f"/v1/hpke/tenants/{TENANT}{path}", recorder.route(name, handle), methods=[method])
                for method, path, name, handle in routes
            ]
        )

    def attachment(self, task_id, entry):
        if (found := self._attachments.get((task_id, entry["filename"]))) is None:
            raise ProblemReply(422, "VALIDATION_ERROR", f"{entry['filename']} is not ready in this Task's Library.")
        return found.model_copy(update={"description": entry["description"]})

    async def _create_library(self, _request, body):
        if library := next((each for each in self._libraries.values() if each["path"] == body["path"]), None):
            return JSONResponse(library)
        now = self._time()
        library = {"id": _new_id(), "path": body["path"], "tags": {}, "updated_by": "agent:reviewer"}
        self._libraries[library["id"]] = library = library | {"updated_at": now, "created_at": now, "deleted_at": None}
        self._documents[library["id"]] = {}
        return JSONResponse(library, 201)

    async def _list_libraries(self, _request, _body):
        return JSONResponse({"libraries": [*reversed(self._libraries.values())]})

    async def _read_library(self, request, _body):
        return JSONResponse(self._library(request))

    async def _patch_library(self, request, body):
        self._library(request).update(body, updated_at=self._time())
        return JSONResponse(self._library(request))

    async def _delete_library(self, request, _body):
        if not self._recorder.faults.may_delete_libraries:
            raise ProblemReply(403, "AUTHORIZATION_FAILED", "This needs assurance level aal3.")
        del self._libraries[self._library(request)["id"]]
        return Response(status_code=204)

    async def _plan(self, _request, body):
        upload_id, size = str(uuid.uuid4()), body["size_bytes"]
        self._parts[upload_id] = {}
        parts = [
            {
                "part_number": number,
                "upload_url": f"{self._recorder.listener.url}/store/{upload_id}/{number}?signature={self.signature}",
                "offset": offset,
                "length": min(PART_BYTES, size - offset),
            }
            for number, offset in enumerate(range(0, size, PART_BYTES), 1)
        ]
        expiry = {"expires_at": self._time(hours=24), "parts_expires_at": self._time(hours=1)}
        return JSONResponse({"upload_id": upload_id, "parts": parts, **expiry}, 201)

    async def _put(self, request, _body):
        if "content-length" not in request.headers or request.query_params.get("signature") != self.signature:
            return Response(status_code=403)
        content = await request.body()
        self._parts[request.path_params["upload_id"]][request.path_params["number"]] = content
        return Response(headers={"ETag": _etag(content)})

    async def _create_document(self, request, body):
        library, document_id = self._library(request), _new_id()
        stored = sorted(self._parts.get(body["upload_id"], {}).items())
        if body["parts"] != [{"part_number": number, "etag": _etag(part)} for number, part in stored]:
            raise ProblemReply(422, "VALIDATION_ERROR", "These are not the parts that were uploaded.")
        failure = await self._ingest(library, document_id, body, b"".join(part for _, part in stored))
        receipt = {"document_id": document_id, "library_id": library["id"], "status": "queued"}
        self._documents[library["id"]][document_id] = receipt | {
            "filename": body["filename"],
            "description": body.get("description"),
            "content_type": mimetypes.guess_type(body["filename"])[0],
            "size_bytes": body["size_bytes"],
            "page_count": None,
            "created_at": self._time(),
            "deleted_at": None,
            "tags": body.get("tags", {}),
        }
        self._statuses[document_id] = [
            {"status": "processing", "progress_pct": 50, "failure": None},
            {"status": "ready" if failure is None else "failed", "progress_pct": 100, "failure": failure or None},
        ]
        return JSONResponse(receipt | {"location": f"documents/{document_id}"}, 202)

    async def _ingest(self, library, document_id, body, content):
        if (len(content), hashlib.sha256(content).hexdigest()) != (body["size_bytes"], body["content_sha256"]):
            return ProblemReply(422, "HASH_MISMATCH", "The content is not what was announced.").body
        if self._recorder.faults.ingestion_failure is not None:
            return self._recorder.faults.ingestion_failure
        # The backend reads a lasting Library's documents as well, only to refuse those that it cannot.
        task_id = library["path"].partition("/task/")[2] or library["id"]
        file = self._folder / document_id / Path(body["filename"]).name
        file.parent.mkdir()
        file.write_bytes(content)
        try:
            self._attachments[task_id, body["filename"]] = await self._backend.upload(task_id, file, lambda _: None)
        except DualeError as error:
            return ProblemReply(422, "EXTRACTION_FAILED", str(error)).body
        return None

    async def _list_documents(self, request, _body):
        limit, cursor = request.query_params.get("limit", ""), request.query_params.get("cursor", "at+0")
        if not (limit.isdigit() and 1 <= int(limit) <= 500 and cursor.removeprefix("at+").isdigit()):
            raise ProblemReply(422, "VALIDATION_ERROR", "The limit or the cursor is wrong.")
        documents, start = [*self._documents[self._library(request)["id"]].values()], int(cursor.removeprefix("at+"))
        end = start + int(limit)
        page = [self._advance(document) for document in documents[start:end]]
        return JSONResponse({"documents": page, "next_cursor": f"at+{end}" if end < len(documents) else None})

    async def _poll(self, request, _body):
        return JSONResponse(self._advance(self._document(request)))

    async def _delete_document(self, request, _body):
        document = self._document(request)
        del self._documents[document["library_id"]][document["document_id"]]
        return Response(status_code=204)

    def _library(self, request):
        if library := self._libraries.get(request.path_params["library_id"]):
            return library
        raise ProblemReply(404, "NOT_FOUND", "There is no such Library.")

    def _document(self, request):
        if document := self._documents[self._library(request)["id"]].get(request.path_params["document_id"]):
            return document
        raise ProblemReply(404, "NOT_FOUND", "There is no such document.")

    def _advance(self, document):
        statuses = self._statuses[document["document_id"]]
        return document | (statuses.pop(0) if len(statuses) > 1 else statuses[0])

    def _time(self, **later):
        return (self._recorder.faults.on_server_clock() + timedelta(**later)).isoformat()


def _new_id():
    """A UUID of version 7, as the vendor's models require."""
    bits = time.time_ns() // 10**6 << 80 | 7 << 76 | secrets.randbits(12) << 64 | 2 << 62 | secrets.randbits(62)
    return str(uuid.UUID(int=bits))


def _etag(content):
    return f'"{hashlib.sha256(content).hexdigest()[:32]}"'
