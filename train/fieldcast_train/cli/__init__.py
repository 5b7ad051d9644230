"""The `fieldcast` command line."""
