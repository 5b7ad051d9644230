"""The typed schema of gateway.toml."""
