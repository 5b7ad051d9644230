"""The dashboard's web application. It needs the `web` extra."""
