"""Describes a world in the names that Python has for its parts."""

import keyword
import re
from collections.abc import Iterable
from typing import Any

from wit import Function, Scope, Type, Wit

# The helper itself uses these, with values that it knows to be right.
UNCHECKED = re.compile(r"wasi:(cli|clocks|filesystem|http|io|logging|random|sockets)/|cotillion:call/")
FIXED_NAMES = {
    "cotillion:lifecycle/types@0.1.0": "cotillion_types",
    "wasi:http/types@0.2.6": "http_types",
}


def snake(name: str) -> str:
    name = re.sub(r"\W+", "_", name).lower()
    return name + "_" * keyword.iskeyword(name)


def camel(name: str) -> str:
    name = "".join(word.capitalize() for word in re.split("[-_]", name))
    return name + "_" * keyword.iskeyword(name)


def module_names(interfaces: Iterable[Scope]) -> dict[Scope, str]:
    """Each interface's own name, with its package and then its version where that is ambiguous."""
    unique = list(dict.fromkeys(interfaces))

    def name(scope: Scope) -> str:
        namesakes = [it for it in unique if it.name == scope.name and it is not scope]
        if any(it.package.name == scope.package.name for it in namesakes):
            return snake(scope.id)
        return snake(scope.id.split("@")[0] if namesakes else scope.name)

    return {scope: FIXED_NAMES.get(scope.id) or name(scope) for scope in unique}


class World:
    def __init__(self, wit: Wit, helper_imports: Iterable[str]):
        self.wit, app = wit, wit.find("app", wit.root)
        exports = list(wit.items(app, "export"))
        self.functions = [it for it in exports if not isinstance(it, Scope)]
        self.exports = module_names(it for it in exports if isinstance(it, Scope))
        named = [it for it in wit.items(app, "import") if isinstance(it, Scope)]
        used = [other for it in (app, *named) for other in wit.used(it)]
        used += [other for it in self.exports for other in wit.used(it) if other not in self.exports]
        self.imports = module_names(named + used)
        # What only the helper imports takes no name that the application might want.
        for added in (wit.find(path, wit.root) for path in helper_imports):
            for scope in (added, *wit.used(added)):
                self.imports.setdefault(scope, snake(scope.id))

    def describe(self) -> dict[str, Any]:
        """What cotillion/_links.py reads."""
        imports = {it: name for it, name in self.imports.items() if not UNCHECKED.match(it.id)}
        exports = [self.interface(it, name, True) for it, name in self.exports.items()]
        if self.functions:
            own = [self.function(world, it, True) for world, it in self.functions if not it.is_async]
            exports.append({"id": "", "class": "WitWorld", "functions": own, "resources": []})
        functions = [it for scope in (*self.imports, *self.exports) for it in scope.functions]
        return {
            "imports": [self.interface(*it, False) for it in imports.items()],
            "exports": exports,
            "is_async": any(it.is_async for it in (*functions, *(it for _, it in self.functions))),
        }

    def interface(self, scope: Scope, name: str, is_export: bool) -> dict[str, Any]:
        return {
            "id": scope.id,
            "module": name,
            "class": camel(name.rstrip("_")),
            "functions": [self.function(scope, it, is_export) for it in scope.functions if not it.is_async],
            "resources": [camel(name) for name, ty in scope.types.items() if ty == ["resource"]],
        }

    def function(self, scope: Scope, function: Function, is_export: bool) -> dict[str, Any]:
        params = function.params
        if function.resource and function.name and not function.is_static:
            params = {"self": ["borrow", function.resource], **params}
        return {
            "name": snake(function.name) or "__init__",
            "resource": function.resource and camel(function.resource),
            "params": {snake(name): self.type(scope, ty, is_export) for name, ty in params.items()},
            "result": self.type(scope, function.result, is_export) if function.name else None,
        }

    def type(self, scope: Scope, ty: Type, is_export: bool) -> Type:
        """The type with every name resolved. Each class is given by its module and name."""
        if isinstance(ty, list):
            parts = [self.type(scope, it, is_export) for it in ty[1:]]
            if ty[0] == "result":
                return ["result", *parts, *[None] * (2 - len(parts))]
            return parts[0] if ty[0] in ("own", "borrow") else [ty[0], *parts]
        if ty is None or ty.removeprefix("%") not in scope.types:
            return ty
        name = ty.removeprefix("%")
        kind, *parts = scope.types[name]
        if kind == "use":
            return self.type(self.wit.find(parts[0], scope.package), f"%{parts[1]}", is_export)
        if kind == "type":
            return self.type(scope, parts[0], is_export)
        if kind == "resource" and is_export and scope in self.exports:
            return ["object", self.exports[scope], camel(name)]
        if kind == "resource" and UNCHECKED.match(scope.id):
            return "any"
        cases = parts[0].items() if kind in ("record", "variant") else ()
        spell = snake if kind == "record" else camel
        members = {spell(key): self.type(scope, it, is_export) for key, it in cases}
        return [kind, self.module(scope), camel(name), members]

    def module(self, scope: Scope) -> str:
        if scope in self.imports:
            return f"wit_world.imports.{self.imports[scope]}"
        return f"wit_world.exports.{self.exports[scope]}" if scope in self.exports else "wit_world"
