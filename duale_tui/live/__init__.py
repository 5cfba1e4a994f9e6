"""A Backend for Duale AI.

backend    the Backend protocol, as requests on the wire, with `bodies` to fit its schemas
following  a Task's event stream, resumed after every cut; `blocks` reads one event, `pacing` spares the screen
hosting    the application's Tools; `uploads` its attachments; `doctor` the health check
retries    how long a request is tried, and what its caller is told
session    one attempt through the encrypted tunnel, under the `credentials` that `tokens` obtains
network    connections, proxy and certificates
trouble    what went wrong with one attempt, on any of these layers
"""
