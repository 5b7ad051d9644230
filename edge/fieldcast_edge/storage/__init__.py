"""Persistent state: the database, the request spool and the state lock."""
