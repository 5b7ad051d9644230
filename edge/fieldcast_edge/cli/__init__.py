"""The `fieldcast-edge` command line."""
