"""The error for input that cannot be used."""


class InputError(ValueError):
    """What the user gave is wrong. The message is one line; a command exits with status 2."""
