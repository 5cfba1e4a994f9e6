"""A language model behind a chat-completions server.

model       one turn, as one or more requests
prompt      the body of a request, in the server's `dialect`, with `tool_schemas` that providers accept
capacity    how much a request may hold; `catalogue` asks the server
queueing    when the requests of Tasks that share a server are sent
server      one request; `silence` watches it, and `faults` says what went wrong and whether to try again
generation  a reply from its chunks; `reasoning` and `written_calls` sort out what the model left in its text
"""
