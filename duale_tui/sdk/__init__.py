"""The SDK core: requests, events, the Backend protocol and Task state. Of ours, it imports only `text`."""
