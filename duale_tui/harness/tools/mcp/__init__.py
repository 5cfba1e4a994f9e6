"""Tools from MCP servers. Only `session` imports the optional `mcp` package."""
