"""Exceptions as text."""

import traceback
from collections.abc import Callable
from typing import TypeVar

from cotillion_world import logging

F = TypeVar("F", bound=Callable[..., object])


def describe(error: BaseException) -> str:
    """The exception on the first line, for logs that show no more, and then its traceback."""
    summary = traceback.format_exception_only(error)[-1].removeprefix("componentize_py_types.")
    return unicode(summary + "".join(traceback.format_exception(error, limit=-50)).rstrip())


def unicode(text: str) -> str:
    """A WIT string is Unicode, which a lone surrogate is not."""
    return text.encode(errors="backslashreplace").decode()


def log_error(text: str) -> None:
    logging.log(logging.Level.ERROR, "", text)


def fallible(function: F) -> F:
    """Marks an export that may raise. An exception in any export is that call's error."""
    return function
