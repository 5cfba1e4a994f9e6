"""Where every request is written down, checked against its schema, and given the faults ordered for it."""

import json
from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response

from duale_tui.sdk.errors import ProblemError, UsageError
from tests.gateway.faults import Faults, ProblemReply
from tests.gateway.schemas import SCHEMAS, check


@dataclass(frozen=True)
class Seen:
    operation: str
    path: str
    headers: dict
    body: dict | None


class RequestRecorder:
    def __init__(self, listener):
        self.faults = Faults()
        self.seen = []
        self.crashes = []
        """The gateway's own faults, which the tunnel would pass off as a 500."""
        self.listener = listener

    def route(self, operation, handle):
        """Make an endpoint of `handle(request, body)`. With no operation, the body's `type` names it."""

        async def endpoint(request):
            body = await _json(request) if request.method in ("POST", "PATCH") else None
            name = operation or body.get("type")
            if not operation and name not in ("create", "continue", "tool_results"):
                raise ProblemReply(422, "VALIDATION_ERROR", "The type is not known.")
            self.seen.append(Seen(name, request.url.path, dict(request.headers), body))
            if name != "token" and "authorization" in request.headers:
                raise ProblemReply(400, "VALIDATION_ERROR", "Only the token request carries a credential.")
            if refusal := self.faults.take("refuse", name):
                return _problem(request, refusal)
            if name in SCHEMAS:
                check(name, body)
            response = await handle(request, body)
            if self.faults.take("lose", name):
                self.listener.drop(request.scope["client"])
            return response

        return endpoint

    def app(self, routes):
        def crashed(request, error):
            self.crashes.append(error)
            return _problem(request, ProblemReply(500, "INTERNAL_ERROR"))

        handlers = {
            ProblemReply: _problem,
            ProblemError: lambda _, error: _problem_json(wire_problem(error.problem)),
            UsageError: lambda request, error: _problem(request, ProblemReply(422, "VALIDATION_ERROR", str(error))),
            ClientDisconnect: lambda *_: Response(status_code=400),
            Exception: crashed,
        }
        return Starlette(routes=routes, exception_handlers=handlers)


def wire_problem(problem):
    return problem.model_dump(mode="json", exclude_none=True, exclude={"advice"})


def _problem(_request, reply):
    return _problem_json(reply.body)


def _problem_json(body):
    return JSONResponse(body, body["status"], media_type="application/problem+json")


async def _json(request):
    try:
        body = json.loads(await request.body())
        json.dumps(body, allow_nan=False, ensure_ascii=False).encode()  # refuses NaN and lone surrogates
    except ValueError:
        body = None
    if not isinstance(body, dict) or request.headers.get("content-type") != "application/json":
        raise ProblemReply(422, "VALIDATION_ERROR", "The body is not a JSON object.")
    return body
