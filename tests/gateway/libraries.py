"""The routes inside the Library tunnel, and the file store that their presigned addresses point to."""

import hashlib
import secrets
import uuid
from pathlib import Path

from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from duale_tui.sdk.errors import DualeError
from tests.gateway.faults import ProblemReply
from tests.gateway.front import TENANT

PART_BYTES = 512 << 10


class Libraries:
    def __init__(self, desk, backend, folder):
        self.signature = secrets.token_hex(16)
        """The secret in each presigned address."""
        self._desk, self._backend, self._folder = desk, backend, folder
        self._paths, self._parts, self._reports, self._ready = {}, {}, {}, {}
        self.store = Route("/store/{upload_id}/{number:int}", desk.route("part", self._put), methods=["PUT"])
        routes = [
            ("POST", "", "library", self._create_library),
            ("POST", "/document-uploads", "upload", self._plan),
            ("POST", "/{library_id}/documents", "document", self._create_document),
            ("GET", "/{library_id}/documents/{document_id}", "poll", self._poll),
        ]
        self.app = desk.app(
            [
                Route(f"/v1/hpke/tenants/{TENANT}{path}", desk.route(name, handle), methods=[method])
                for method, path, name, handle in routes
            ]
        )

    def attachment(self, task_id, entry):
        if (found := self._ready.get((task_id, entry["filename"]))) is None:
            raise ProblemReply(422, "VALIDATION_ERROR", f"{entry['filename']} is not ready in this Task's Library.")
        return found

    async def _create_library(self, _request, body):
        library_id = str(uuid.uuid5(uuid.NAMESPACE_URL, body["path"]))
        self._paths[library_id] = body["path"]
        return JSONResponse({"id": library_id, "path": body["path"], "tags": {}}, 201)

    async def _plan(self, _request, body):
        upload_id, size = str(uuid.uuid4()), body["size_bytes"]
        self._parts[upload_id] = {}
        parts = [
            {
                "part_number": number,
                "upload_url": f"{self._desk.listener.url}/store/{upload_id}/{number}?signature={self.signature}",
                "offset": offset,
                "length": min(PART_BYTES, size - offset),
            }
            for number, offset in enumerate(range(0, size, PART_BYTES), 1)
        ]
        return JSONResponse({"upload_id": upload_id, "parts": parts}, 201)

    async def _put(self, request, _body):
        if "content-length" not in request.headers or request.query_params.get("signature") != self.signature:
            return Response(status_code=403)
        content = await request.body()
        self._parts[request.path_params["upload_id"]][request.path_params["number"]] = content
        return Response(headers={"ETag": _etag(content)})

    async def _create_document(self, request, body):
        library_id, document_id = request.path_params["library_id"], str(uuid.uuid4())
        stored = sorted(self._parts[body["upload_id"]].items())
        if body["parts"] != [{"part_number": number, "etag": _etag(part)} for number, part in stored]:
            raise ProblemReply(422, "VALIDATION_ERROR", "These are not the parts that were uploaded.")
        content = b"".join(part for _, part in stored)
        task_id = self._paths[library_id].rpartition("/task/")[2]
        failure = await self._ingest(task_id, document_id, body, content)
        names = {"document_id": document_id, "library_id": library_id}
        self._reports[document_id] = [
            names | {"status": "processing", "progress_pct": 50, "failure": None},
            names
            | {"status": "ready" if failure is None else "failed", "progress_pct": 100, "failure": failure or None},
        ]
        return JSONResponse(names | {"status": "queued", "location": f"documents/{document_id}"}, 202)

    async def _ingest(self, task_id, document_id, body, content):
        if (len(content), hashlib.sha256(content).hexdigest()) != (body["size_bytes"], body["content_sha256"]):
            return ProblemReply(422, "HASH_MISMATCH", "The content is not what was announced.").body
        if self._desk.faults.ingestion_failure is not None:
            return self._desk.faults.ingestion_failure
        file = self._folder / document_id / Path(body["filename"]).name
        file.parent.mkdir()
        file.write_bytes(content)
        try:
            self._ready[task_id, body["filename"]] = await self._backend.upload(task_id, file, lambda _line: None)
        except DualeError as error:
            return ProblemReply(422, "EXTRACTION_FAILED", str(error)).body
        return None

    async def _poll(self, request, _body):
        reports = self._reports[request.path_params["document_id"]]
        return JSONResponse(reports.pop(0) if len(reports) > 1 else reports[0])


def _etag(content):
    return f'"{hashlib.sha256(content).hexdigest()[:32]}"'
