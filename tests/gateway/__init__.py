"""A stand-in for Duale AI on loopback: the harness behind the vendor's HPKEMiddleware, over TLS, with faults to order.

It runs in its own thread and event loop, so sync tests, async tests and subprocesses can all use it. Import the
fixtures into a conftest.py (`from tests.gateway.fixtures import gateway, start_gateway`):

    def test_a_cut_stream_is_resumed(gateway):
        gateway.faults.cut_stream("reset", after=3)
        subprocess.run(["duale-tui", "run", "Summarize the contract"], env=os.environ | gateway.env, check=True)
        assert len(gateway.seen("stream")) == 2

`gateway` has the offline model, with no delays. `start_gateway(...)`, and `serve_gateway(...)` outside pytest, take
`model=` (any harness Model), `pace=`, or `backend=` (any Backend, or a function that returns an async context manager
of one). A model or backend runs on the gateway's loop: reach it with `gateway.call(function, *arguments)`.
`ScriptedBackend` (tests/scripted.py) is a Backend whose events the test supplies, from any thread.

    gateway.env                 DUALEAI_TOKEN, DUALEAI_ENDPOINT and SSL_CERT_FILE. The fixtures set only the last
    gateway.connect(clock=)     `open_live`, aimed at this gateway
    gateway.seen(operation)     the requests that arrived, each with `.body` and `.headers`
    gateway.submit(request)     start a Task as another program would
    gateway.scenario = NAME     run every new Task as that harness scenario
    gateway.identity = ...      whose the API token is
    gateway.faults              refusals, lost replies, cuts, odd events, a skewed clock: see faults.py
    gateway.cut_streams(kind), .go_offline(), .come_back(), .revoke_platform_tokens(), .replace_key()

Operations are token, key, create, continue, stream, stop, tool_results, registration, heartbeat, deregistration,
library (which creates one), list_libraries, read_library, patch_library, delete_library, upload, part, document (which
adds one), list_documents, poll and delete_document. Request bodies are checked against schemas.py, which shares nothing
with the client. Trace events are hidden, as the service has none.

`python -m tests.gateway` serves until it is killed, and prints its variables as `export` lines.
"""
