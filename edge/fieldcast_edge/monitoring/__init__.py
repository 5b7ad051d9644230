"""Read-only views of a gateway's state, for terminals, browsers and scripts."""
