"""The exception type for user-facing errors."""


class CellSenseError(Exception):
    """A problem that the user can fix.

    The message says what was expected, what was received and what to do. The command line prints it
    without a traceback, and the service returns it as the detail of a 4xx response.
    """
