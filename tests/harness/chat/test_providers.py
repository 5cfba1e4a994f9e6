"""Each provider's rule, applied by a loopback server to a Task with a Tool Call, a branch and a repaired answer."""

import json
import re
from dataclasses import replace

import pytest
from pydantic import BaseModel, SecretStr

from duale_tui import ask, create_sdk
from duale_tui.harness.models.chat.tool_schemas import portable_schema
from duale_tui.harness.models.model import Call, Message
from duale_tui.sdk.errors import ProblemError
from duale_tui.sdk.requests import SchemaFormat
from duale_tui.sdk.tools import ToolDefinition
from tests.harness.chat.server import USAGE, Scripted, delta, model_server, refusing, saying, streaming

LOOKUP = ToolDefinition(name="library_list", description="List", parameters={"type": "object"})
SIGNATURE = {"google": {"thought_signature": "c2lnbmVk"}}
DETAILS = [{"type": "reasoning.text", "text": "Look first", "signature": "abc", "index": 0}]


def error(status, body):
    return Scripted(json.dumps(body).encode(), status, {"Content-Type": "application/json"})


def listing(*thoughts, call_id="call_1", **attached):
    call = {"id": call_id, "type": "function", "function": {"name": "library_list", "arguments": "{}"}, **attached}
    return streaming(*(delta(**thought) for thought in thoughts), delta("stop", tool_calls=[call]), USAGE)


def with_calls(body):
    return [message for message in body["messages"] if message.get("tool_calls")]


def gemini(body):
    signatures = [message["tool_calls"][0].get("extra_content") for message in with_calls(body)]
    if None in signatures:
        said = "Function call is missing a thought_signature in functionCall parts."
        return error(400, [{"error": {"code": 400, "message": said, "status": "INVALID_ARGUMENT"}}])
    if keyword := re.search(r'"(\$schema|additionalProperties|const|propertyNames)"', json.dumps(body.get("tools"))):
        return refusing(400, f"Invalid JSON payload received. Unknown name \"{keyword[1]}\" at 'tools[0]'")
    return None


def deepseek(body):
    missing = any("reasoning_content" not in message for message in with_calls(body))
    return missing and refusing(400, "The reasoning_content in the thinking mode must be passed back to the API.")


def kimi(body):
    missing = not all(message.get("reasoning_content") for message in with_calls(body))
    return missing and refusing(400, "thinking is enabled but reasoning_content is missing in assistant tool call")


def mistral_template(body):
    counted = [m["role"] for m in body["messages"] if m["role"] in ("user", "assistant") and not m.get("tool_calls")]
    wrong = counted != (["user", "assistant"] * len(counted))[: len(counted)]
    return wrong and refusing(500, "Jinja Exception: conversation roles must alternate user and assistant roles")


def mistral_api(body):
    known = {"model", "stream", "messages", "tools", "response_format", "role", "content", "tool_calls", "tool_call_id"}
    if extra := set(body).union(*body["messages"]) - known:
        faults = [
            {"type": "extra_forbidden", "loc": ["body", name], "msg": "Extra inputs are not permitted"}
            for name in extra
        ]
        return error(422, {"object": "error", "message": {"detail": faults}})
    ids = [call["id"] for message in with_calls(body) for call in message["tool_calls"]]
    wrong = [each for each in ids if not re.fullmatch("[a-zA-Z0-9]{9}", each)]
    return wrong and refusing(400, f"Tool call id was {wrong[0]} but must be a-z, A-Z, 0-9, with a length of 9.")


def bedrock(body):
    return with_calls(body) and "tools" not in body and refusing(400, "The toolConfig field must be defined")


class Total(BaseModel):
    total: int


@pytest.mark.parametrize(
    ("rule", "first", "sent_back", "refusals"),
    [
        (gemini, listing(extra_content=SIGNATURE), {"extra_content": SIGNATURE}, 1),
        (
            deepseek,
            listing({"reasoning_content": "Look "}, {"reasoning_content": "first"}),
            {"reasoning_content": "Look first"},
            1,
        ),
        (
            kimi,
            listing({"reasoning_content": "Hm"}, call_id="functions.library_list:0"),
            {"id": "functions.library_list:0"},
            2,
        ),
        (mistral_template, listing(), {}, 0),
        (mistral_api, listing(), {}, 2),
        (bedrock, listing(), {}, 0),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
async def test_a_task_its_branch_and_a_repair_keep_the_rule(tmp_path, rule, first, sent_back, refusals):
    """The model's name gives no hint, and the first search adds a call that the model never made."""
    (library := tmp_path / "library").mkdir()
    (library / "note.md").write_text("We count all of our documents.")
    reworded = saying("number")
    replies = reworded, first, saying("One."), reworded, saying("Just one"), saying('{"total": 1}')
    async with model_server(*replies) as server:
        server.rule = rule
        async with create_sdk(
            backend="local", model="m", model_url=server.url, library=library, data_dir=tmp_path / "d"
        ) as sdk:
            parent = await ask("Count the documents", sdk=sdk)
            assert await parent.model() == "One."
            assert await (await parent.next("As JSON", res=Total)).model() == Total(total=1)
    assert len(server.refused) <= refusals
    for request in (server.requests[2], server.requests[4]):
        (reply,) = (each for each in with_calls(request) if each["tool_calls"][0]["function"]["name"] == "library_list")
        assert sent_back.items() <= (reply | reply["tool_calls"][0]).items()


async def history_after(chat, first):
    reply = await chat.reply(first)
    calls = tuple(replace(call, call_id="one") for call in reply.calls)
    said = Message("reply", reply.text, calls, provider=reply.provider)
    return chat.turn([Message("instruction", "Go"), said, Message("result", "Four", call_id="one")], tools=[LOOKUP])


async def test_what_a_server_attached_goes_back_to_that_model_and_to_no_other(chat):
    pieces = [{**DETAILS[0], "text": "Look ", "signature": None}, {**DETAILS[0], "text": "first"}]
    first = listing(
        *({"reasoning": each["text"], "reasoning_details": [each]} for each in pieces), extra_content=SIGNATURE
    )
    turn = await history_after(chat, first)
    assert chat.reasoning == "Look first"
    await chat.reply(saying("Yes"), turn=turn)
    own = chat.server.requests[-1]["messages"][2]
    assert (own["reasoning_details"], own["tool_calls"][0]["extra_content"]) == (DETAILS, SIGNATURE)
    await chat.reply(saying("Yes"), turn=turn, name="other")
    async with model_server(saying("Yes")) as elsewhere:
        await chat.reply(turn=turn, url=elsewhere.url)
    for request in (chat.server.requests[-1], elsewhere.requests[0]):
        assert not re.search("Look|c2lnbmVk|call_1", json.dumps(request))


@pytest.mark.parametrize(("name", "rule"), [("gemini-3-pro", gemini), ("deepseek-chat", deepseek), ("kimi-k2", kimi)])
async def test_a_known_model_is_never_refused_a_call_that_it_did_not_make(chat, name, rule):
    chat.server.rule = rule
    search = Message("reply", "", (Call("library_list", {}, "one", by_application=True),))
    turn = chat.turn([Message("instruction", "Go"), search, Message("result", "Four", call_id="one")], tools=[LOOKUP])
    await chat.reply(saying("Yes"), turn=turn, name=name)
    assert chat.server.refused == []


async def test_a_field_that_the_server_sent_but_will_not_take_is_left_out(chat):
    turn = await history_after(chat, listing({"reasoning": "Hm"}))
    chat.server.rule = lambda body: (
        "reasoning" in body["messages"][2] and refusing(400, "property 'reasoning' is unsupported")
    )
    assert (await chat.reply(saying("Yes"), turn=turn)).text == "Yes"


async def test_a_call_id_that_the_server_used_twice_is_sent_once(chat):
    turn = await history_after(chat, listing())
    _, said, result = turn.messages
    again = [replace(said, calls=(replace(said.calls[0], call_id="two"),)), replace(result, call_id="two")]
    await chat.reply(saying("Yes"), turn=replace(turn, messages=[*turn.messages, *again]))
    messages = chat.server.requests[-1]["messages"]
    ids = [message["tool_calls"][0]["id"] for message in messages[2::2]]
    assert ids[0] == "call_1" != ids[1]
    assert ids == [message["tool_call_id"] for message in messages[3::2]]


async def test_reasoning_is_turned_off_for_a_model_that_asks_unless_the_user_chose_an_effort(chat):
    said = "Function tools with reasoning_effort are not supported for gpt-5.6. Set reasoning_effort to 'none'."
    chat.server.rule = lambda body: body.get("reasoning_effort") != "none" and refusing(400, said)
    turn = chat.turn(tools=[ToolDefinition(name="look", description="", parameters={})])
    assert (await chat.reply(saying("Yes"), turn=turn)).text == "Yes"
    assert len(chat.server.refused) == 1
    with pytest.raises(ProblemError, match="Correct reasoning_effort"):
        await chat.reply(saying("Yes"), turn=turn, extra_body={"reasoning_effort": "high"})
    assert (await chat.reply(saying("Yes"), turn=turn, extra_body={"reasoning_effort": "none"})).text == "Yes"
    assert len(chat.server.refused) == 2


async def test_content_may_be_a_list_of_thinking_and_text(chat):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    chunks = [delta(content=[thinking]), delta(content=[{"type": "text", "text": "Y"}]), delta("stop", content="es")]
    assert ((await chat.reply(streaming(*chunks))).text, chat.reasoning) == ("Yes", "Hm")


async def test_a_reply_that_comes_whole_is_read_too(chat):
    whole = {"choices": [{"message": {"role": "assistant", "content": "Yes"}, "finish_reason": "stop"}]}
    assert (await chat.reply(error(200, whole))).text == "Yes"


@pytest.mark.parametrize("reason", ["insufficient_system_resource", "aborted", "never_heard_of"])
async def test_only_a_known_good_finish_makes_an_answer_and_a_retry_says_why(chat, reason):
    assert (await chat.reply(streaming(delta(reason, content="Half")), saying("Whole"))).text == "Whole"
    assert chat.retries == [(f"The model's reply ended before it was finished ({reason}).", 2, 0.5)]
    assert [received["content"] for _, received in chat.exchanges] == ["Half", "Whole"]
    assert [sent for sent, _ in chat.exchanges] == chat.server.requests


async def test_a_call_that_groq_could_not_parse_is_asked_for_again(chat):
    failed = error(400, {"error": {"message": "Failed to call a function.", "code": "tool_use_failed"}})
    assert (await chat.reply(failed, saying("Yes"))).text == "Yes"


async def test_an_azure_deployment_keeps_its_query_and_gets_its_own_header(chat):
    await chat.reply(saying("Yes"), url=f"{chat.server.url}?api-version=2024-10-21", key=SecretStr("k" * 32))
    assert chat.server.paths == ["/v1/chat/completions?api-version=2024-10-21"]
    assert chat.server.headers[0]["api-key"] == "k" * 32


def openrouter(code, message, **metadata):
    return {"error": {"code": code, "message": message, "metadata": metadata}}


@pytest.mark.parametrize(
    ("reply", "code", "said"),
    [
        (
            error(400, [{"error": {"code": 400, "message": "Bad role"}}]),
            "MODEL_REQUEST_REFUSED",
            "answered 400: Bad role.",
        ),
        (error(400, [{"error": {"message": "API key not valid."}}]), "MODEL_KEY_REFUSED", "DUALE_TUI_MODEL_KEY"),
        (
            error(400, {"error": {"message": "Filtered", "code": "content_filter"}}),
            "CONTENT_FILTERED",
            "content filter",
        ),
        (error(404, {"error": {"message": "No", "code": "DeploymentNotFound"}}), "MODEL_NOT_FOUND", "--model"),
        (refusing(400, "Your credit balance is too low to access the API."), "MODEL_QUOTA_SPENT", "credit"),
        (streaming(delta(refusal="I cannot help"), delta("stop")), "CONTENT_FILTERED", "refused: I cannot help"),
        (
            refusing(413, "Request too large on tokens per minute (TPM): Limit 6000"),
            "MODEL_RATE_LIMIT_TOO_LOW",
            "per minute",
        ),
        (refusing(500, "Jinja Exception: no system role"), "MODEL_SERVER_FAILED", "chat template"),
        (refusing(400, "Invalid schema for function 'crm__find'"), "MODEL_REQUEST_REFUSED", "Tool's schema"),
        (
            streaming(openrouter(400, "Provider returned error", raw='{"error": {"message": "prompt is too long"}}')),
            "MODEL_CONTEXT_EXCEEDED",
            "Provider returned error: prompt is too long",
        ),
        (error(200, openrouter(402, "Buy more")), "MODEL_QUOTA_SPENT", "Buy more"),
        (error(403, openrouter(403, "Your input was flagged", reasons=["violence"])), "CONTENT_FILTERED", "violence"),
        (refusing(404, "No endpoints found that support tool use"), "MODEL_WITHOUT_TOOLS", "--model"),
    ],
)
async def test_a_refusal_names_its_real_cause_and_is_not_retried(chat, reply, code, said):
    with pytest.raises(ProblemError) as raised:
        await chat.reply(reply)
    assert (raised.value.problem.error_code, len(chat.requests)) == (code, 1)
    assert said in str(raised.value.problem)
    assert "images" not in str(raised.value.problem)


async def test_a_model_that_gemini_lists_with_a_prefix_is_found(chat):
    chat.server.pages["/v1/models"] = {"data": [{"id": "models/smol"}]}
    async with chat.open() as model:
        assert all(finding.ok for finding in await model.check())


NAME, TEXT = {"name": {"type": "string"}}, {"type": "string"}


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        ({}, {}),
        ({"$schema": "x", "additionalProperties": False, "not": {}, "propertyNames": {}}, {}),
        ({"properties": {"const": {"const": 1}, "a": True}}, {"properties": {"const": {"enum": [1]}, "a": {}}}),
        (
            {"properties": {"a": {"type": ["array", "null"]}, "b": {"type": "object"}}},
            {"properties": {"a": {"type": ["array", "null"], "items": {}}, "b": {"type": "object", "properties": {}}}},
        ),
        (
            {"oneOf": [{"properties": NAME, "required": ["name"]}, {"properties": {"id": TEXT}, "required": ["id"]}]},
            {"properties": {**NAME, "id": TEXT}},
        ),
        (
            {"anyOf": [{"properties": {"op": {"const": each}}, "required": ["op"]} for each in "ab"]},
            {"properties": {"op": {"anyOf": [{"enum": ["a"]}, {"enum": ["b"]}]}}, "required": ["op"]},
        ),
        (
            {"allOf": [{"$ref": "#/$defs/A"}], "$defs": {"A": {"properties": NAME, "required": ["name"]}}},
            {"properties": NAME, "required": ["name"], "$defs": {"A": {"properties": NAME, "required": ["name"]}}},
        ),
    ],
)
def test_a_schema_is_put_in_a_form_that_providers_take(schema, sent):
    assert portable_schema(schema) == {"type": "object", "properties": {}} | sent


async def test_a_schema_keyword_is_kept_until_a_server_objects_to_it(chat):
    schema = {"type": "object", "properties": {"tags": {"type": "object", "additionalProperties": TEXT}}}
    chat.server.rule = gemini
    await chat.reply(
        saying("Yes"), turn=chat.turn(tools=[ToolDefinition(name="tag", description="", parameters=schema)])
    )
    assert (len(chat.server.refused), len(chat.server.requests)) == (1, 1)


@pytest.mark.parametrize(
    "pages",
    [
        {"/v1/models": {"data": [{"id": "smol", "max_model_len": 4096}]}},
        {"/v1/models": {"data": [{"id": "smol", "context_length": 9999, "top_provider": {"context_length": 4096}}]}},
        {"/props": {"default_generation_settings": {"n_ctx": 4096}}},
        {"/api/ps": {"models": [{"name": "smol:latest", "context_length": 4096}]}},
        {"/api/ps": {"models": []}, "/api/show": {"parameters": "stop x\nnum_ctx     4096"}},
        {"/api/v0/models": {"data": [{"id": "smol", "max_context_length": 9999, "loaded_context_length": 4096}]}},
    ],
    ids=["vLLM", "OpenRouter", "llama.cpp", "Ollama", "Ollama before loading", "LM Studio"],
)
async def test_the_context_size_is_the_servers(chat, pages):
    chosen = await room(chat, context_tokens=4096)
    chat.server.pages |= pages
    assert await room(chat) == chosen


async def room(chat, **settings):
    async with chat.open(**settings) as model:
        return await model.room(chat.turn())


@pytest.mark.parametrize(
    ("pages", "tokens"),
    [
        ({"/v1/models": {"data": [{"id": "smol", "max_model_len": 4096}]}}, 8192),
        ({"/api/ps": {"models": [{"name": "smol", "context_length": 4096}]}}, 4096),
    ],
)
async def test_the_users_size_stands_unless_the_server_would_cut_the_request(chat, pages, tokens):
    expected = await room(chat, context_tokens=tokens)
    chat.server.pages |= pages
    assert await room(chat, context_tokens=8192) == expected


@pytest.mark.parametrize(
    ("pages", "tokens"),
    [
        ({}, 128_000),
        ({"/api/ps": {"models": []}}, 4096),
        ({"/v1/models": {"data": [{"id": "smol", "owned_by": "library"}]}}, 4096),
        ({"/api/ps": {"models": []}, "/api/show": {"remote_host": "https://models.invalid"}}, 128_000),
    ],
    ids=["hosted", "Ollama", "Ollama behind a proxy", "Ollama's cloud"],
)
async def test_a_large_size_is_assumed_only_of_a_server_that_refuses_an_overflow(chat, pages, tokens):
    expected = await room(chat, context_tokens=tokens)
    chat.server.pages |= pages
    assert await room(chat) == expected


async def test_ollama_is_made_to_load_the_model_before_it_is_asked_its_size(chat):
    def loaded():
        is_loaded = "/api/generate" in chat.server.paths
        return {"models": [{"name": "smol:latest", "context_length": 4096}] if is_loaded else []}

    chat.server.pages |= {"/api/ps": loaded, "/api/generate": {"done": True}}
    async with chat.open() as model:
        *_, context = await model.check()
    assert ("holds 4,096 tokens" in context.detail, context.warning) == (True, True)


async def test_anthropics_list_of_models_is_asked_for_with_its_own_headers(chat):
    def listing():
        headers = chat.server.headers[-1]
        if "authorization" in headers or headers.get("x-api-key") != "sk-good" or "anthropic-version" not in headers:
            return refusing(401, "Invalid bearer token")
        return {"data": [{"id": "smol-20250929", "max_input_tokens": 200_000}]}

    chat.server.pages["/v1/models"] = listing
    async with chat.open(key=SecretStr("sk-good")) as good, chat.open(key=SecretStr("sk-bad")) as bad:
        findings, (refused,) = await good.check(), await bad.check()
    assert all(finding.ok for finding in findings)
    assert "200,000" in findings[-1].detail
    assert "DUALE_TUI_MODEL_KEY" in refused.detail


async def test_a_schema_is_enforced_by_a_server_that_can_and_only_in_a_turn_with_no_tools(chat):
    wanted = SchemaFormat(json_schema={"type": "object"})
    tools = [ToolDefinition(name="look", description="", parameters={})]
    await chat.reply(saying("{}"), turn=chat.turn(response_format=wanted))
    await chat.reply(saying("{}"), turn=chat.turn(response_format=wanted, tools=tools))
    chat.server.rule = lambda body: "response_format" in body and refusing(400, "This type is unavailable now")
    await chat.reply(saying("{}"), turn=chat.turn(response_format=wanted))
    assert [each.get("response_format") for each in chat.server.requests] == [
        {"type": "json_schema", "json_schema": {"name": "answer", "schema": {"type": "object"}}},
        None,
        None,
    ]
