"""The one exception that commands report as a single line."""


class InputError(ValueError):
    """A file, flag or array that cannot be used; the message names the cause and the remedy."""
