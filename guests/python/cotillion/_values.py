"""Checks values against WIT types. The bindings trap on one that does not fit."""

import operator
import reprlib
from collections.abc import Callable
from importlib import import_module
from typing import Any

from componentize_py_types import Err, Ok, Some

# As tools/world.py writes it.
Type = Any
Check = Callable[[Any], Any]


class Mismatch(Exception):
    """Each enclosing value adds its part to `place` on the way out."""

    def __init__(self, expected: str, value: object, kind: type[Exception] = TypeError):
        self.place, self.kind = "", kind
        self.problem = f"must be {expected}, not {reprlib.repr(value)}"

    def error(self, subject: str) -> Exception:
        return self.kind(f"{subject}{self.place} {self.problem}")


def within(place: str | int, check: Check, value: object) -> Any:
    try:
        return check(value)
    except Mismatch as mismatch:
        mismatch.place = (f"[{place}]" if isinstance(place, int) else f".{place}") + mismatch.place
        raise


def class_of(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def is_open(resource: object) -> bool:
    return vars(resource).get("handle") is not None


def checker(ty: Type) -> Check:
    """A function that returns a value in the very form that the bindings take, or raises `Mismatch`."""
    match ty:
        case None:
            return lambda _: None
        case "bool":
            return instance_of(bool, "a bool")
        case "string" | "char":
            return text(ty)
        case "f32" | "f64":
            return number
        case "u8" | "u16" | "u32" | "u64" | "s8" | "s16" | "s32" | "s64":
            return integer(ty)
        case ["list", "u8" | "s8"]:
            is_bytes = instance_of((bytes, bytearray, memoryview), "bytes")
            return lambda value: bytes(is_bytes(value))
        case ["list", item]:
            is_list, check = instance_of((list, tuple), "a list"), checker(item)
            return lambda value: [within(at, check, it) for at, it in enumerate(is_list(value))]
        case ["tuple", *items]:
            return sequence([checker(it) for it in items])
        case ["option", item]:
            check = cases({Some: item}) if item[0] == "option" else checker(item)
            return lambda value: None if value is None else check(value)
        case ["result", ok, error]:
            return cases({Ok: ok or "any", Err: error or "any"})
        case ["variant", module, name, members]:
            return cases({class_of(module, f"{name}_{case}"): it for case, it in members.items()})
        case ["record", module, name, members]:
            return record(class_of(module, name), {key: checker(it) for key, it in members.items()})
        case ["enum" | "flags" | "object", module, name, *_]:
            return instance_of(class_of(module, name), f"a {name}")
        case ["resource", module, name, _]:
            return resource(class_of(module, name))
    return lambda value: value


def instance_of(classes: type | tuple[type, ...], expected: str) -> Check:
    def check(value: object) -> object:
        if not isinstance(value, classes):
            raise Mismatch(expected, value)
        return value

    return check


def text(ty: str) -> Check:
    def check(value: object) -> str:
        if not isinstance(value, str) or (ty == "char" and len(value) != 1):
            raise Mismatch("a str" if ty == "string" else "one character", value)
        try:
            _ = value.isascii() or value.encode()
        except UnicodeEncodeError:
            raise Mismatch("text with no lone surrogate", value, ValueError) from None
        return value

    return check


def number(value: object) -> float:
    if not isinstance(value, int | float):
        raise Mismatch("a float", value)
    return float(value)


def integer(ty: str) -> Check:
    size = 1 << int(ty[1:])
    least = 0 if ty[0] == "u" else -size // 2
    expected = f"an int from {least} to {least + size - 1} ({ty})"

    def check(value: Any) -> int:
        if not hasattr(value, "__index__"):
            raise Mismatch(expected, value)
        if not least <= operator.index(value) < least + size:
            raise Mismatch(expected, value, ValueError)
        return operator.index(value)

    return check


def sequence(checks: list[Check]) -> Check:
    def check(value: object) -> tuple[object, ...]:
        if not isinstance(value, list | tuple) or len(value) != len(checks):
            raise Mismatch(f"a tuple of {len(checks)}", value)
        return tuple(within(at, checks[at], it) for at, it in enumerate(value))

    return check


def cases(payloads: dict[type, Type]) -> Check:
    checks = {case: payload and checker(payload) for case, payload in payloads.items()}
    expected = " or ".join(f"{case.__name__}({'...' if it else ''})" for case, it in checks.items())

    def check(value: Any) -> object:
        if type(value) not in checks:
            raise Mismatch(expected, value)
        payload = checks[type(value)]
        return type(value)(within("value", payload, value.value)) if payload else value

    return check


def record(cls: type, checks: dict[str, Check]) -> Check:
    def check(value: object) -> object:
        if missing := [key for key in checks if not hasattr(value, key)]:
            raise Mismatch(f"a {cls.__name__}, which has `{missing[0]}`", value)
        return cls(*(within(key, it, getattr(value, key)) for key, it in checks.items()))

    return check


def resource(cls: type) -> Check:
    def check(value: object) -> object:
        if not isinstance(value, cls):
            raise Mismatch(f"a {cls.__name__}", value)
        if not is_open(value):
            mismatch = Mismatch("", None, ValueError)
            mismatch.problem = f"is a {cls.__name__} that has been closed or given away"
            raise mismatch
        return value

    return check


def placeholder(ty: Type) -> Any:
    """Any value of the type. Raises `LookupError` if that would take another component's resource."""
    match ty:
        case None | ["option", _]:
            return None
        case "string" | "char":
            return "?"
        case "any" | ["resource" | "stream" | "future", *_]:
            raise LookupError
        case str():
            return False
        case ["list", item]:
            return b"" if item in ("u8", "s8") else []
        case ["tuple", *items]:
            return tuple(map(placeholder, items))
        case ["result", _, error]:
            return Err(placeholder(error))
        case ["variant", module, name, members]:
            case, payload = next(iter(members.items()))
            return class_of(module, f"{name}_{case}")(*([placeholder(payload)] if payload else []))
        case ["record", module, name, members]:
            return class_of(module, name)(*map(placeholder, members.values()))
        case ["object", module, name]:
            return object.__new__(class_of(module, name))
    return class_of(ty[1], ty[2])(0)
