"""Errors in a user's input. Stage fingerprints skip this module, so it defines only errors."""

from collections.abc import Iterable
from difflib import get_close_matches

USER_ERROR_STATUS = 2  # The command's exit status after an InputError.


class InputError(ValueError):
    """An error in a user's files, params or command. Its message names the cause and the fix."""


def create_unknown_name_error(name_type: str, name: str, valid_names: Iterable[str]) -> InputError:
    """Return the error for an invalid `name`, which suggests the closest of `valid_names`."""
    matches = get_close_matches(name, list(valid_names), n=1, cutoff=0)
    hint = f" Did you mean '{matches[0]}'?" if matches else ""
    return InputError(f"Unknown {name_type} '{name}'.{hint}")
