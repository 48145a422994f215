"""Stands between the application and the bindings, so that a mistake is an exception and never a trap."""

import asyncio
import functools
import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from componentize_py_types import Err
from cotillion_world import WORLD, outcome

from ._errors import describe, log_error
from ._values import Mismatch, checker, is_open, placeholder

Function = Callable[..., Any]
# As tools/world.py writes it.
Description = dict[str, Any]

# The host logs the errors of these itself.
REPORTED = ("cotillion:lifecycle/lifecycle", "cotillion:lifecycle/worker", "cotillion:lifecycle/hooks")


def check_imports() -> None:
    # `contextlib` sets the traceback of an exception that passes through it, which a frozen class refuses.
    del Err.__setattr__
    for interface in WORLD["imports"]:
        module = import_module(f"wit_world.imports.{interface['module']}")
        for name in interface["resources"]:
            if resource := getattr(module, name, None):
                resource.__exit__ = closing_once(resource.__exit__)
        for function in interface["functions"]:
            owner = getattr(module, function["resource"], None) if function["resource"] else module
            # One that is `@unstable` has no binding.
            if hasattr(owner, function["name"]):
                setattr(owner, function["name"], checked_import(owner, function))


def closing_once(close: Function) -> Function:
    return lambda self, *exception: close(self, *exception) if is_open(self) else None


def checked_import(owner: Any, description: Description) -> Any:
    function, params = getattr(owner, description["name"]), description["params"]
    if description["name"] == "__init__":
        params = {"self": "any", **params}
    signature, checks = inspect.signature(function), [(name, checker(it)) for name, it in params.items()]

    def call(*args: object, **kwargs: object) -> object:
        if kwargs or len(args) != len(checks):
            args = signature.bind(*args, **kwargs).args
        values = []
        for (name, check), value in zip(checks, args, strict=True):
            try:
                values.append(check(value))
            except Mismatch as mismatch:
                raise mismatch.error(f"{function.__qualname__}: {name}") from None
        try:
            return function(*values)
        except Err as error:
            # The binding's frame holds its error, and that cycle would keep every caller's locals until a collection.
            raise error.with_traceback(None) from None

    # A static function that takes its own resource first is a method too: `transaction.commit()`.
    first = next(iter(params.values()), "")
    is_method = first[:3] == ["resource", getattr(owner, "__module__", None), description["resource"]]
    call.__name__, call.__doc__ = function.__name__, function.__doc__
    return staticmethod(call) if inspect.ismethod(function) and not is_method else call


def guard_exports(find: Callable[[str], Any], app: ModuleType) -> None:
    """`find` gives the class that implements an interface."""
    for interface in WORLD["exports"]:
        if interface["resources"] and hasattr(app, interface["resources"][0]):
            # The bindings look for a resource's class in a module that has its interface's name.
            sys.modules.setdefault(interface["module"], app)
        for function in interface["functions"]:
            resource, name = function["resource"], function["name"]
            owner = getattr(import_module(interface["module"]), resource) if resource else find(interface["class"])
            implementation = inspect.getattr_static(owner, name, None)
            if implementation is None or getattr(implementation, "__isabstractmethod__", False):
                raise RuntimeError(f"the world exports `{name}`: add that method to the class {owner.__name__}")
            is_bound = isinstance(implementation, classmethod | staticmethod)
            guarded = Guard(function, is_logged=not interface["id"].startswith(REPORTED))
            wrapper = guarded.wrap(implementation.__func__ if is_bound else implementation)
            setattr(owner, name, type(implementation)(wrapper) if is_bound else wrapper)


class Guard:
    """Turns whatever an export returns or raises into something that its type allows."""

    is_in_call = False

    def __init__(self, description: Description, *, is_logged: bool):
        self.name, self.result, self.is_logged = description["name"], description["result"], is_logged
        self.can_fail = isinstance(self.result, list) and self.result[0] == "result"
        self.check = checker(self.result[1] if self.can_fail else self.result)
        self.check_error = checker(self.result[2]) if self.can_fail else None

    def wrap(self, function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: object, **kwargs: object) -> object:
            # The application may call its own exports, and then wants their exceptions.
            if Guard.is_in_call:
                return function(*args, **kwargs)
            Guard.is_in_call = True
            try:
                return self.answer(function, args)
            finally:
                Guard.is_in_call = False

        return call

    def answer(self, function: Function, args: tuple[object, ...]) -> object:
        try:
            try:
                value = function(*args)
                return self.check(asyncio.run(value) if inspect.iscoroutine(value) else value)
            except Mismatch as mismatch:
                raise mismatch.error(f"{self.name}: the result") from None
        except BaseException as error:
            if isinstance(error, SystemExit) and not error.code and self.result == ["result", None, None]:
                return None
            return self.fail(error)

    def fail(self, error: BaseException) -> object:
        text = describe(error)
        if isinstance(error, Err) and self.check_error and (self.result[2] or error.value is None):
            try:
                raise Err(self.check_error(error.value))
            except Mismatch as mismatch:
                text += f"\n{mismatch.error(f'{self.name}: the error')}"
        if self.is_logged:
            log_error(text)
        if self.can_fail and self.result[2] in ("string", None):
            raise Err(text)
        outcome.fail(text.partition("\n")[0])
        value = placeholder(self.result)
        if self.can_fail:
            raise value
        return value
