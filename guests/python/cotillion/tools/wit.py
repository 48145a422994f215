"""Reads the types and functions of a world. The generated bindings say `int`, and not how wide."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
# A name, or a list that begins with a keyword: ["list", "u8"], ["record", {"id": "u32"}].
Type = Any

IGNORED = re.compile(r"//.*|/\*[\s\S]*?\*/|@(since|unstable|deprecated)\s*\([^)]*\)")
TOKEN = re.compile(r"->|@\d+\.\d+\.\d+([-+][\w-]+(\.[\w-]+)*)*|%?\w+(-\w+)*|\S")


@dataclass(eq=False)
class Package:
    name: str = ""
    version: str = ""
    aliases: dict[str, str] = field(default_factory=dict)


@dataclass
class Function:
    name: str
    params: dict[str, Type]
    result: Type
    is_async: bool
    resource: str | None = None
    is_static: bool = False


@dataclass(eq=False)
class Scope:
    """An interface or a world."""

    package: Package
    name: str
    is_inline: bool = False
    types: dict[str, Type] = field(default_factory=dict)
    functions: list[Function] = field(default_factory=list)
    items: list[tuple[str, "str | Scope | Function"]] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.name if self.is_inline else f"{self.package.name}/{self.name}{self.package.version}"


class Wit:
    """Every package in a folder and in its `deps`."""

    def __init__(self, folder: Path):
        self.root, self.scopes = Package(), list[Scope]()
        self._read(folder, self.root)
        for dependency in sorted(folder.glob("deps/*")):
            self._read(dependency, Package())

    def _read(self, path: Path, package: Package) -> None:
        for file in [path] if path.suffix == ".wit" else sorted(path.glob("*.wit")):
            self.scopes += Parser(file.read_text("utf-8")).file(package)

    def find(self, path: str, origin: Package) -> Scope:
        path = origin.aliases.get(path, path)
        wanted = path if ":" in path else f"{origin.name}/{path}{origin.version}"
        return next(scope for scope in self.scopes if scope.id == wanted)

    def items(self, world: Scope, direction: str) -> Iterator[Scope | tuple[Scope, Function]]:
        """What a world imports or exports by name. A function comes with the world that has its types."""
        for keyword, item in world.items:
            if keyword == "include" and isinstance(item, str):
                yield from self.items(self.find(item, world.package), direction)
            elif keyword == direction and isinstance(item, Function):
                yield world, item
            elif keyword == direction and not isinstance(item, Function):
                yield self.find(item, world.package) if isinstance(item, str) else item

    def used(self, scope: Scope) -> Iterator[Scope]:
        """The interfaces whose types it takes, directly or not."""
        paths = {ty[1] for ty in scope.types.values() if ty[0] == "use"}
        for other in (self.find(path, scope.package) for path in sorted(paths)):
            yield from [other, *self.used(other)]
        for keyword, item in scope.items:
            if keyword == "include" and isinstance(item, str):
                yield from self.used(self.find(item, scope.package))


class Parser:
    """It takes the text to be valid, which componentize-py checks."""

    def __init__(self, text: str):
        self.tokens = deque(match[0] for match in TOKEN.finditer(IGNORED.sub(" ", text)))

    def accept(self, token: str) -> bool:
        return bool(self.tokens) and self.tokens[0] == token and bool(self.tokens.popleft())

    def name(self) -> str:
        return self.tokens.popleft().removeprefix("%")

    def until(self, opening: str, closing: str, item: Callable[[], T]) -> list[T]:
        self.accept(opening)
        items = []
        while not self.accept(closing):
            items.append(item())
            _ = self.accept(",") or self.accept(";")
        return items

    def path(self) -> str:
        path = self.name()
        while self.tokens[0] in (":", "/"):
            path += self.name() + self.name()
        return path + self.name() if self.tokens[0].startswith("@") else path

    def file(self, package: Package) -> Iterator[Scope]:
        while self.tokens and (keyword := self.name()) != "}":
            if keyword == "package":
                name, at, version = self.path().partition("@")
                if self.accept("{"):
                    yield from self.file(Package(name, at + version))
                else:
                    package.name, package.version = name, at + version
            elif keyword == "use":
                path = self.path()
                alias = self.name() if self.accept("as") else path.split("@")[0].split("/")[-1]
                package.aliases[alias] = path
            elif keyword in ("interface", "world"):
                yield self.body(Scope(package, self.name()))

    def body(self, scope: Scope) -> Scope:
        self.until("{", "}", lambda: self.item(scope))
        return scope

    def item(self, scope: Scope) -> None:
        if self.tokens[1] == ":":
            scope.functions.append(self.function())
        elif (keyword := self.name()) == "use":
            path, _ = self.path(), self.accept(".")
            for name, alias in self.until("{", "}", self.renamed):
                scope.types[alias] = ["use", path, name]
        elif keyword in ("import", "export", "include"):
            scope.items.append((keyword, self.world_item(scope.package)))
        elif keyword == "resource":
            scope.types[name := self.name()] = [keyword]
            if self.tokens[0] == "{":
                scope.functions += self.until("{", "}", lambda: self.function(name))
        elif keyword == "type":
            name, _ = self.name(), self.accept("=")
            scope.types[name] = ["type", self.type()]
        else:
            name = self.name()
            scope.types[name] = [keyword, dict(self.until("{", "}", self.member))]

    def world_item(self, package: Package) -> str | Scope | Function:
        if self.tokens[1] == ":" and self.tokens[2] in ("func", "async"):
            return self.function()
        if self.tokens[1] == ":" and self.tokens[2] == "interface":
            name, *_ = (self.name() for _ in range(3))
            return self.body(Scope(package, name, is_inline=True))
        path = self.path()
        if self.accept("with"):
            self.until("{", "}", self.renamed)
        return path

    def renamed(self) -> tuple[str, str]:
        name = self.name()
        return name, self.name() if self.accept("as") else name

    def member(self) -> tuple[str, Type]:
        """A field, a parameter, a case or a flag."""
        name = self.name()
        if self.tokens[0] == "(":
            return name, self.until("(", ")", self.type)[0]
        return name, self.type() if self.accept(":") else None

    def function(self, resource: str | None = None) -> Function:
        name = "" if self.accept("constructor") else self.name()
        _, is_static, is_async, _ = map(self.accept, (":", "static", "async", "func"))
        params = dict(self.until("(", ")", self.member))
        result = self.type() if self.accept("->") else None
        return Function(name, params, result, is_async, resource, is_static)

    def type(self) -> Type:
        token = self.tokens.popleft()
        if token == "result" or self.tokens[0] == "<":
            return [token, *(self.until("<", ">", self.type) if self.tokens[0] == "<" else [])]
        return None if token == "_" else token
