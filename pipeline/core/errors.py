"""The errors that Citewell raises on purpose. Each message says what failed, where, and what to do.

    CitewellError
    ├── InputError   bad input or settings; nothing was sent (exit 2)
    └── StoreError   the store cannot be written; what was committed is safe (exit 4)

A failed item is data, not an error.
"""


class CitewellError(Exception):
    """The base of every error that Citewell raises on purpose."""

    exit_code = 2


class InputError(CitewellError):
    """A list, a job file, an option or the environment is wrong."""


class StoreError(CitewellError):
    """The store cannot be written, usually because the disk is full."""

    exit_code = 4


def missing_extra(what: str, extra: str) -> InputError:
    return InputError(
        f'{what} needs the {extra} extra. In Citewell\'s folder, run: uv tool install ".[{extra}]" '
        "(or `pipx install --force`, or `pip install`: whichever installed Citewell)."
    )
