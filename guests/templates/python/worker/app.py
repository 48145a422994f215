from dataclasses import dataclass
from datetime import timedelta

from cotillion import Component, Components, Context


@dataclass
class Clock:
    interval: timedelta
    ticks: int = 0


def start(components: Components, context: Context) -> Clock:
    return Clock(timedelta(milliseconds=int(context.config("interval-ms") or 1000)))


component = Component(start)


@component.work
def tick(clock: Clock) -> timedelta:
    clock.ticks += 1
    print(f"tick {clock.ticks}")
    return clock.interval


@component.stop
def stop(clock: Clock) -> None:
    print(f"stopped after {clock.ticks} ticks")
