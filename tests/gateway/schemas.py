"""What the service accepts, as JSON Schemas taken from the vendor's published models and not from our client."""

import hashlib
import json

from jsonschema import Draft202012Validator

from tests.gateway.faults import ProblemReply


def _object(required, optional=None):
    properties = required | (optional or {})
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def _text(least=0, most=10**9):
    return {"type": "string", "minLength": least, "maxLength": most}


def _like(pattern):
    return {"type": "string", "pattern": f"^(?:{pattern})\\Z"}


def _or_null(schema):
    return {"anyOf": [schema, {"type": "null"}]}


def _list(items, least=0):
    return {"type": "array", "items": items, "minItems": least}


_TASK_ID = _like("[a-zA-Z0-9_-]{10,128}")
_UUID = _like("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_HEX_64 = _like("[0-9a-f]{64}")
_TIME = _like(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
_COUNT = {"type": "integer", "minimum": 1}
_SHARES = ["target_accuracy", "target_permissiveness", "cost_sensitivity", "speed_preference"]
_CAPABILITIES = "problem_solving|math|code|agentic|long_context|finance|cyber_defensive|cyber_offensive|medical|legal"
_ROUTING = _object(
    {},
    dict.fromkeys(_SHARES, _or_null({"type": "number", "minimum": 0, "maximum": 1}))
    | dict.fromkeys(["required_capabilities", "preferred_capabilities"], _list(_like(_CAPABILITIES))),
)
_TASK = {"task_id": _TASK_ID, "instruction": _text(1, 100_000), "deadline": _TIME, "routing_policy": _ROUTING}
_SCHEMA_FORMAT = _object({"json_schema": {"type": "object"}}, {"description": _or_null(_text(0, 500))})
_TASK_OPTIONS = {
    "priority": _like("standard|fast"),
    "response_format": _or_null({"oneOf": [_like("text|markdown|json|html|xml|yaml|csv"), _SCHEMA_FORMAT]}),
    "response_stream": {"type": "boolean"},
    "attachments": _list(_object({"key": _text(1, 128), "filename": _text(1, 500), "description": _text(0, 500)})),
}
_RESULTS = [
    _object({"type": {"const": "success"}, "tool_call_id": _text(1), "output": {"type": ["object", "string"]}}),
    _object({"type": {"const": "error"}, "tool_call_id": _text(1), "message": _text(0, 2048)}),
]
_RESERVED = "exec_agent|finish|list_agents|search_available_tools|(context|conversation)_(ls|search|grep|cat)"
_PARAMETERS = _object(
    {
        "type": {"const": "object"},
        "properties": {"type": "object", "propertyNames": {"not": {"pattern": "^__"}}},
        "required": _list(_text()),
        "additionalProperties": {"const": False},
    },
    {"$defs": {"type": "object"}},
)
_TOOL = _object(
    {
        "name": _like(f"(?!(?:{_RESERVED})$)[a-zA-Z0-9_-]{{1,64}}"),
        "description": _text(1, 1024),
        "parameters": _PARAMETERS,
    }
)
_ENTRY = _object({"tool": _TOOL, "timeout_seconds": {"type": "number", "exclusiveMinimum": 0, "maximum": 3600}})
_PROCESS = {"agent_id": _like("[a-zA-Z][a-zA-Z0-9_-]{2,49}"), "process_id": _UUID, "time": _TIME}
_RECEIPT = _object({"part_number": _COUNT | {"maximum": 10_000}, "etag": _text(1)})
_LIBRARY_PATH = _like("[^{}*]{1,300}")
_TAGS = {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}}

SCHEMAS = {
    "token": _object({"client_public_key": _HEX_64}, {"tenant_id": _or_null(_text(1))}),
    "create": _object({"type": {"const": "create"}, **_TASK}, _TASK_OPTIONS),
    "continue": _object({"type": {"const": "continue"}, "parent_task_id": _TASK_ID, **_TASK}, _TASK_OPTIONS),
    "tool_results": _object(
        {"type": {"const": "tool_results"}, "task_id": _TASK_ID, "tool_results": _list({"oneOf": _RESULTS}, 1)}
    ),
    "stop": _object({"reason": _text(1, 500)}),
    "registration": _object(
        _PROCESS
        | {"tools": _list(_ENTRY) | {"maxItems": 4096}, "config_hash": _HEX_64, "manifest_publication_id": _UUID}
        | {"sdk_version": _text(1, 100)}
    ),
    "heartbeat": _object(
        _PROCESS
        | {"status": _like("healthy|degraded|unhealthy"), "config_hash": _HEX_64, "heartbeat_publication_id": _UUID}
    ),
    "deregistration": _object(_PROCESS | {"reason": _text(1, 100), "deregistration_publication_id": _UUID}),
    "library": _object({"path": _LIBRARY_PATH}),
    "patch_library": _object({}, {"path": _LIBRARY_PATH, "tags": _TAGS}) | {"minProperties": 1},
    "upload": _object({"size_bytes": _COUNT}),
    "document": _object(
        {"upload_id": _UUID, "filename": _text(1, 500), "content_sha256": _HEX_64, "size_bytes": _COUNT}
        | {"parts": _list(_RECEIPT, 1)},
        {"description": _or_null(_text(0, 500)), "tags": _TAGS},
    ),
}


def check(operation, body):
    faults = [
        {"field": error.json_path, "message": error.message[:200]}
        for error in Draft202012Validator(SCHEMAS[operation]).iter_errors(body)
    ] or [{"message": message} for message in _beyond_the_schema(operation, body)]
    if faults:
        raise ProblemReply(422, "VALIDATION_ERROR", "The request does not fit the schema.", errors=faults)


def _beyond_the_schema(operation, body):
    if "\\u0000" in json.dumps(body).replace("\\\\", ""):
        yield "Text may not hold NUL."
    if len(json.dumps(body.get("tags", {}), separators=(",", ":"), ensure_ascii=False).encode()) > 4096:
        yield "Tags may take 4 KiB."
    if operation == "continue" and body["task_id"] == body["parent_task_id"]:
        yield "A Task cannot continue itself."
    if operation == "registration":
        entries = sorted(body["tools"], key=lambda entry: entry["tool"]["name"])
        canonical = json.dumps(entries, sort_keys=True, separators=(",", ":"), ensure_ascii=True)
        if hashlib.sha256(canonical.encode()).hexdigest() != body["config_hash"]:
            yield "config_hash is not the hash of these Tools."
        if not all(isinstance(entry["timeout_seconds"], float) for entry in entries):
            yield "timeout_seconds must be a float."
