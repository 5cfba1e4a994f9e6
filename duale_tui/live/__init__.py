"""A Backend for Duale AI.

backend    the Backend protocol, as requests on the wire, with `bodies` to fit its schemas
following  a Task's event stream, resumed after every cut; `blocks` reads one event
hosting    the application's Tools, and the service's clock
libraries  lasting Libraries and each Task's attachments; `uploads` sends one file
doctor     the health check
session    requests through the encrypted tunnels, under the `credentials` that `tokens` obtains
network    connections, proxy and certificates
attempts   why one attempt failed, on any of these layers, and when to try again
"""
