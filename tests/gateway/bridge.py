"""The routes inside the bridge tunnel: Tasks, their streams, Stop and Tool hosting."""

import re
from datetime import UTC, datetime, timedelta

from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.requests import TaskRequest
from duale_tui.sdk.tools import ToolDefinition, ToolResult
from tests.gateway.faults import ProblemReply
from tests.gateway.streams import EventLog, Stream


class Bridge:
    def __init__(self, recorder, backend, libraries, group):
        self.scenario = None
        self.open_streams = set()
        self._recorder, self._backend, self._libraries, self._group = recorder, backend, libraries, group
        self._logs = {}
        self._registered = {}
        posts = [
            ("tasks", None, self._post_task),
            ("tasks/{task_id}/stop", "stop", self._stop),
            ("agent/registration", "registration", self._register),
            ("agent/heartbeat", "heartbeat", self._beat),
            ("agent/deregistration", "deregistration", self._deregister),
        ]
        routes = [
            Route(f"/v1/hpke/{path}", recorder.route(name, handle), methods=["POST"]) for path, name, handle in posts
        ]
        self.app = recorder.app([*routes, Route("/v1/hpke/tasks/{task_id}", recorder.route("stream", self._stream))])

    async def submit(self, request):
        if request.task_id in self._logs:  # the service ignores a known Task ID, where the harness compares the request
            return
        await self._backend.submit(request)
        if request.task_id not in self._logs:
            self._logs[request.task_id] = log = EventLog(self._recorder.faults)
            self._group.start_soon(self._record, request, log)

    async def _record(self, request, log):
        await self._backend.follow(request.task_id, log.record, until=request.answer_due + timedelta(days=1))
        log.end()

    async def _post_task(self, _request, body):
        if body["type"] == "tool_results":
            for entry in body["tool_results"]:
                outcome = ToolCallOutcome.SUCCEEDED if entry["type"] == "success" else ToolCallOutcome.FAILED
                result = ToolResult(outcome=outcome, output=entry.get("output", entry.get("message")))
                await self._backend.answer_tool_call(body["task_id"], entry["tool_call_id"], result)
        else:
            fields = {name: value for name, value in body.items() if name != "type"}
            if named := body.get("attachments"):
                fields["attachments"] = [self._libraries.attachment(body["task_id"], entry) for entry in named]
            await self.submit(TaskRequest(**fields, scenario=self.scenario))
        return Response(status_code=202)

    async def _stream(self, request, _body):
        faults, cursor = self._recorder.faults, request.headers.get("last-event-id")
        if request.headers.get("accept") != "text/event-stream":
            raise ProblemReply(406, "VALIDATION_ERROR", "Only an event stream is offered.")
        if cursor is not None and not re.fullmatch("[1-9][0-9]*:1", cursor):
            raise ProblemReply(422, "VALIDATION_ERROR", "The cursor is not one of ours.")
        if (log := self._logs.get(request.path_params["task_id"])) is None:
            if not faults.silent_on_unknown_task:
                raise ProblemReply(404, "NOT_FOUND", "There is no such Task.")
            log = EventLog(faults)
        position = int(cursor.partition(":")[0]) if cursor and not faults.ignore_cursor else 0
        return Stream(self._recorder, log, position, self.open_streams)

    async def _stop(self, request, body):
        task_id = request.path_params["task_id"]
        if not self._recorder.faults.ignore_stops:
            await self._backend.stop(task_id, body["reason"])
        return JSONResponse({"task_id": task_id, "accepted_at": datetime.now(UTC).isoformat()}, 202)

    async def _register(self, _request, body):
        self._registered[body["process_id"]] = body["config_hash"]
        # The wire has no notion of read-only, and the service sends all the calls of a turn at once.
        tools = [
            ToolDefinition(**entry["tool"], timeout_seconds=entry["timeout_seconds"], read_only=True)
            for entry in body["tools"]
        ]
        await self._backend.publish_tools(tools)
        return Response(status_code=202)

    async def _beat(self, _request, body):
        if self._registered.get(body["process_id"]) != body["config_hash"]:
            raise ProblemReply(422, "VALIDATION_ERROR", "This process has not registered these Tools.")
        now = self._recorder.faults.on_server_clock().isoformat()
        return JSONResponse({"server_received_at": now, "server_sent_at": now, "client_sent_at": body["time"]}, 202)

    async def _deregister(self, _request, body):
        # As on the service, its Tools stay on offer for a while.
        self._registered.pop(body["process_id"], None)
        return Response(status_code=202)
