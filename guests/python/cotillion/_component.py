"""The definition of a component, as its author gives it."""

import inspect
from collections.abc import Callable
from datetime import timedelta
from typing import Generic, Literal, TypeVar
from wsgiref.types import WSGIApplication

from wit_world.imports.cotillion_types import Components, Context, Handle, Hook, HookKind

S = TypeVar("S")
F = TypeVar("F", bound=Callable[..., object])

Operation = Callable[[S, bytes], bytes]
Work = Callable[[S], timedelta | None]
HookFunction = Callable[[S], str | None]
Kind = Literal["readiness", "liveness", "warmup", "drain", "shutdown"]


class Component(Generic[S]):
    """A component whose state is what `start` returns. Assign it to `component` in app.py.

    The host may cut an `abortable` start short.
    """

    state: S
    """What `start` returned, for exports of your own."""

    drain_reason: str | None = None
    """Why the drain or shutdown began, once a hook of either kind runs."""

    def __init__(self, start: Callable[[Components, Context], S], *, abortable: bool = False):
        self._start = plain(start)
        self._abortable = abortable
        self._stop: Callable[[S], None] = lambda _: None
        self._value: Callable[[S], str | None] = lambda _: None
        self._operations: dict[str, Operation[S]] = {}
        self._hooks: dict[tuple[HookKind, str], tuple[Hook, HookFunction[S]]] = {}
        self._work: Work[S] | None = None
        self._http: WSGIApplication | None = None

    def stop(self, function: Callable[[S], None]) -> Callable[[S], None]:
        """Releases what `start` acquired. Earlier components are still running."""
        self._stop = plain(function)
        return function

    def value(self, function: Callable[[S], str]) -> Callable[[S], str]:
        """Gives the text that later components read with `Handle.value`."""
        self._value = plain(function)
        return function

    def operation(self, function: Operation[S]) -> Operation[S]:
        """Answers `Handle.call` for the operation that has the function's name."""
        self._operations[function.__name__] = plain(function)
        return function

    def work(self, function: Work[S]) -> Work[S]:
        """Does one unit of background work. Returns the pause before the next, or None to end."""
        self._work = plain(function)
        return function

    def http(self, application: WSGIApplication) -> WSGIApplication:
        """Serves a WSGI application, such as a Flask one, on the component's `listen` address."""
        self._http = plain(application)
        return application

    def hook(
        self,
        kind: Kind,
        *,
        timeout: timedelta | None = None,
        critical: bool | None = None,
        order: int | None = None,
    ) -> Callable[[HookFunction[S]], HookFunction[S]]:
        """Adds a check or a hook that has the function's name. It fails by raising."""
        wit_kind = HookKind[kind.upper()]
        timeout_ms = None if timeout is None else milliseconds(timeout)

        def add(function: HookFunction[S]) -> HookFunction[S]:
            name = function.__name__
            hook = Hook(wit_kind, name, function.__doc__, timeout_ms, critical, order)
            self._hooks[wit_kind, name] = hook, plain(function)
            return function

        return add


def require(components: Components, name: str) -> Handle:
    """The handle of an earlier component, or an error that says how to get it."""
    handle = components.get(name)
    if handle is None:
        raise LookupError(
            f"this component cannot see {name}: in system.toml, put [components.{name}] "
            f'before it and add "{name}" to its `uses`'
        )
    return handle


def plain(function: F) -> F:
    """Nothing would await a coroutine, so its code would silently never run."""
    if inspect.iscoroutinefunction(function):
        raise TypeError(f"{function.__name__} cannot be async: remove the word `async`")
    return function


def milliseconds(duration: timedelta) -> int:
    """The nearest number of milliseconds that fits a WIT `u32`."""
    return min(max(round(duration / timedelta(milliseconds=1)), 0), 2**32 - 1)
