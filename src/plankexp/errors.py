"""The error that users see."""


class InputError(Exception):
    """A fault the user can mend. Commands print its message as one line and exit non-zero."""
