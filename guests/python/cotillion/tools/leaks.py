"""Mends two leaks in the runtime that componentize-py 0.25 links into a component.

It never frees its copy of a `bytes` that goes to the host, such as a response's body, nor the allocation behind an
empty string or list. Each of the two functions gets a wrapper, which takes over its export.
"""

from collections.abc import Iterator
from io import BytesIO

HEADER, MODULE, IMPORTS, FUNCTIONS, EXPORTS, CODE = 8, 1, 2, 3, 7, 10
FUNCTION, TABLE, GLOBAL = 0, 1, 3
IF, END, RETURN, CALL, GET, SET, CONST, EQZ, OR = 0x04, 0x0B, 0x0F, 0x10, 0x20, 0x21, 0x41, 0x45, 0x72
NO_LOCALS, NO_RESULT, LOAD = 0, 0x40, (0x28, 2, 0)


class Reader(BytesIO):
    def number(self) -> int:
        [byte] = self.read(1)
        return byte if byte < 128 else byte - 128 + 128 * self.number()

    def sized(self) -> bytes:
        return self.read(self.number())

    def sections(self) -> Iterator[tuple[int, bytes]]:
        self.seek(HEADER)
        while kind := self.read(1):
            yield kind[0], self.sized()


def number(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + number(value // 128)


def sized(content: bytes) -> bytes:
    return number(len(content)) + content


def extended(vector: bytes, items: list[bytes]) -> bytes:
    reader = Reader(vector)
    return number(reader.number() + len(items)) + reader.read() + b"".join(items)


def rebuilt(file: bytes, sections: list[tuple[int, bytes]]) -> bytes:
    return file[:HEADER] + b"".join(bytes([kind]) + sized(content) for kind, content in sections)


def imported_functions(imports: Reader) -> Iterator[int]:
    for _ in range(imports.number()):
        _module, _name, kind = imports.sized(), imports.sized(), imports.number()
        if kind == FUNCTION:
            yield imports.number()
        elif kind == GLOBAL:
            imports.read(2)
        else:
            imports.read(kind == TABLE)
            for _ in range(1 + imports.number() % 2):
                imports.number()


def wrappers(index: dict[bytes, int]) -> dict[bytes, list[int]]:
    def call(name: bytes) -> list[int]:
        return [CALL, *number(index[name])]

    # pop_list(call, type, &copy) gives a length. dealloc_bytes(call, address, size, alignment, is_deferred).
    pop_list = [GET, 0, GET, 1, GET, 2, *call(b"wit_dylib_pop_list"), SET, 1]
    free_copy = [GET, 0, GET, 2, *LOAD, GET, 1, CONST, 1, CONST, 1, *call(b"wit_dylib_dealloc_bytes")]
    # Null is the one address that may be freed or not, and the runtime does both.
    null_if_empty = [GET, 0, GET, 3, OR, EQZ, IF, NO_RESULT, CONST, 0, RETURN, END]
    return {
        b"wit_dylib_pop_list": [*pop_list, GET, 2, *LOAD, IF, NO_RESULT, *free_copy, END, GET, 1],
        b"cabi_realloc": [*null_if_empty, GET, 0, GET, 1, GET, 2, GET, 3, *call(b"cabi_realloc")],
    }


def mend_module(module: bytes) -> bytes:
    sections = list(Reader(module).sections())
    old = dict(sections)
    if b"wit_dylib_pop_list" not in old.get(EXPORTS, b""):
        return module
    functions, listed = Reader(old[FUNCTIONS]), Reader(old[EXPORTS])
    types = [*imported_functions(Reader(old[IMPORTS])), *(functions.number() for _ in range(functions.number()))]
    exports = [(listed.sized(), listed.read(1), listed.number()) for _ in range(listed.number())]
    index = {name: place for name, _, place in exports}
    added = wrappers(index)
    moved = {name: place for place, name in enumerate(added, len(types))}
    new = {
        FUNCTIONS: extended(old[FUNCTIONS], [number(types[index[name]]) for name in added]),
        EXPORTS: extended(b"\0", [sized(name) + kind + number(moved.get(name, at)) for name, kind, at in exports]),
        CODE: extended(old[CODE], [sized(bytes([NO_LOCALS, *body, END])) for body in added.values()]),
    }
    return rebuilt(module, [(kind, new.get(kind, content)) for kind, content in sections])


def mend(component: bytes) -> bytes:
    sections = Reader(component).sections()
    return rebuilt(component, [(kind, mend_module(it) if kind == MODULE else it) for kind, it in sections])
