"""The SDK core: requests, events, the Backend protocol and Task state. It imports nothing else of ours."""
