"""Turns exceptions into the error case of a call. Left alone, they would trap the instance."""

import functools
import traceback
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from componentize_py_types import Err

P = ParamSpec("P")
R = TypeVar("R")

LATE_IMPORT = (
    "A component holds only the modules that were loaded while it was built. "
    "Add `import {}` at the top of app.py and build again."
)


def describe(error: BaseException) -> str:
    """The exception on the first line, for logs that show no more, and then its traceback."""
    summary = f"{type(error).__name__}: {error}"
    if isinstance(error, ModuleNotFoundError):
        summary += f". {LATE_IMPORT.format(error.name)}"
    text = f"{summary}\n{''.join(traceback.format_exception(error)).rstrip()}"
    # A WIT string is Unicode, which a lone surrogate is not.
    return text.encode(errors="backslashreplace").decode()


def fallible(function: Callable[P, R]) -> Callable[P, R]:
    """Makes an exception the error of an export that returns `result<_, string>`."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if isinstance(error, Err) and isinstance(error.value, str):
                raise
            raise Err(describe(error)) from None

    return guarded
