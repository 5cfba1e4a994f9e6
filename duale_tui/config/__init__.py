"""What the user has chosen: settings and profiles, edits to config.toml, credentials and proxies."""
