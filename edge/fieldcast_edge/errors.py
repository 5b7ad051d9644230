"""The base class of the errors that are reported to users."""


class FieldcastError(Exception):
    """An error that the user can fix. Its message gives the location, the cause and the remedy.

    Both command-line programs print it without a traceback and exit with status 1.
    """
