"""Device discovery for `fieldcast-edge listen`."""
