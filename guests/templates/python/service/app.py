from dataclasses import dataclass

from cotillion import Component, Components, Context


@dataclass
class Counter:
    total: int


def start(components: Components, context: Context) -> Counter:
    counter = Counter(int(context.config("from") or 0))
    print(f"counting from {counter.total}")
    return counter


component = Component(start)


@component.operation
def add(counter: Counter, payload: bytes) -> bytes:
    counter.total += int(payload)
    return str(counter.total).encode()


@component.stop
def stop(counter: Counter) -> None:
    print(f"counted to {counter.total}")
