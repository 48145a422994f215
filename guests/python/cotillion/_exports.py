"""The classes that componentize-py calls, one for each export of `cotillion:lifecycle`."""

from contextlib import suppress
from datetime import timedelta
from typing import Any, ClassVar, TypeVar

from componentize_py_types import Err
from wit_world.imports.cotillion_types import Components, Context, HookKind

from ._component import Component, milliseconds

# Without it in the world, `Worker` is never called.
with suppress(ImportError):
    from wit_world.exports import worker

T = TypeVar("T")


class Export:
    """componentize-py makes each export with no arguments, so the entry module sets this."""

    component: ClassVar[Component[Any]]


class Lifecycle(Export):
    def start(self, components: Components, context: Context) -> str | None:
        for hook, _ in self.component._hooks.values():
            context.register(hook)
        self.component.state = self.component._start(components, context)
        return self.component._value(self.component.state)

    def stop(self) -> None:
        self.component._stop(self.component.state)

    def abortable(self) -> bool:
        return self.component._abortable


class Callable(Export):
    def call(self, operation: str, payload: bytes) -> bytes:
        function = self.component._operations.get(operation)
        if function is None:
            known = ", ".join(self.component._operations) or "none"
            raise Err(f"there is no operation {operation}; this component has: {known}")
        return checked(function(self.component.state, payload), bytes, operation)


class Worker(Export):
    def work(self) -> "worker.Next":
        pause = self.component._work(self.component.state) if self.component._work else None
        if pause is None:
            return worker.Next_Done()
        pause_ms = milliseconds(checked(pause, timedelta, "the work function"))
        return worker.Next_AfterMs(pause_ms) if pause_ms else worker.Next_Now()


class Hooks(Export):
    def run(self, kind: HookKind, name: str, reason: str | None) -> str | None:
        self.component.drain_reason = reason or self.component.drain_reason
        _, function = self.component._hooks[kind, name]
        return function(self.component.state)


def checked(value: object, expected: type[T], source: str) -> T:
    """The error names the application's function, which a later check would not know."""
    if not isinstance(value, expected):
        raise TypeError(f"{source} must return {expected.__name__}, not {type(value).__name__}")
    return value
