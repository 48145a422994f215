"""Builds app.wasm. build.sh runs this in the project's folder, with the Python of `.venv`."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

from leaks import mend
from wit import Wit
from world import World

BUILD, TOOLS = Path("build"), Path(__file__).parent
# What the helper imports, by the name that it has for each.
HELPER_IMPORTS = {
    "clock": "wasi:clocks/monotonic-clock@0.2.6",
    "http": "wasi:http/types@0.2.6",
    "logging": "wasi:logging/logging@0.1.0-draft",
    "outcome": "cotillion:call/outcome@0.1.0",
    "outgoing": "wasi:http/outgoing-handler@0.2.6",
    "poll": "wasi:io/poll@0.2.6",
    "streams": "wasi:io/streams@0.2.6",
}


def gather_wit() -> None:
    """Copies the project's WIT, with a world that adds the helper's imports to its own."""
    folder = BUILD / "wit"
    shutil.copytree("wit", folder)
    (folder / "deps").mkdir(exist_ok=True)
    for file in folder.rglob("*.wit"):
        file.write_text(file.read_text("utf-8-sig"), "utf-8")
    present = declared(folder)
    for package in (*TOOLS.glob("*.wit"), *Path(".venv/wasi").glob("*@0.2.6")):
        if not declared(package) & present:
            copy = shutil.copytree if package.is_dir() else shutil.copy
            copy(package, folder / "deps" / f"cotillion-{package.name}")
    imports = " ".join(f"import {path};" for path in HELPER_IMPORTS.values())
    (folder / "cotillion.wit").write_text(f"world cotillion {{ include app; {imports} }}\n")


def declared(path: Path) -> set[str]:
    texts = (file.read_text("utf-8") for file in (path.rglob("*.wit") if path.is_dir() else [path]))
    return {name for text in texts for name in re.findall(r"(?m)^\s*package\s+([^\s;{]+)", text)}


def project_files() -> Iterator[Path]:
    """Only code and its data. Anything else in the folder may be a secret, and app.wasm is handed to others."""
    settings = tomllib.loads(Path("pyproject.toml").read_text("utf-8-sig"))
    for pattern in settings.get("tool", {}).get("cotillion", {}).get("files", []):
        for match in list(Path().glob(pattern)) or sys.exit(f"pyproject.toml: no file matches {pattern}"):
            yield from files_in(match) if match.is_dir() else [match]
    for file in files_in(Path(), skipped={BUILD, Path("cotillion/tools")}):
        is_data = {"templates", "static"} & set(file.parent.parts)
        if file.suffix == ".py" or is_data or any((it / "__init__.py").exists() for it in file.parents[:-1]):
            yield file


def files_in(folder: Path, skipped: frozenset[Path] | set[Path] = frozenset()) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in ("__pycache__", "node_modules") or path in skipped:
            continue
        if path.is_file() and not path.is_symlink():
            yield path
        elif path.is_dir() and not path.is_symlink() and not (path / "pyvenv.cfg").exists():
            yield from files_in(path, skipped)


def write_description(world: World) -> None:
    """Writes the module `cotillion_world`. While the component is built, the project is /0 and its packages are /1."""
    modules = {scope.id: name for scope, name in world.imports.items()}
    packages = [it.relative_to(BUILD / "packages") for it in files_in(BUILD / "packages")]
    native = [it.with_name(it.name.split(".")[0]) for it in packages if it.suffix == ".so" and "wasm32" not in it.name]
    native = [it for it in native if not (BUILD / "packages" / it).with_suffix(".py").exists()]
    lines = [f"from wit_world.imports import {modules[path]} as {name}" for name, path in HELPER_IMPORTS.items()]
    lines += [
        "from typing import Any",
        f"__all__ = {[*HELPER_IMPORTS, 'WORLD', 'PROJECT', 'PACKAGES', 'NATIVE']!r}",
        f"WORLD: dict[str, Any] = {world.describe()!r}",
        f"PROJECT: list[str] = {[f'/0/{it}' for it in project_files()]!r}",
        f"PACKAGES: list[str] = {[f'/1/{it}' for it in packages if '.so' not in it.suffixes]!r}",
        f"NATIVE: list[str] = {['.'.join(it.parts) for it in native]!r}",
    ]
    for folder in ("bindings", "generated"):
        (BUILD / folder).mkdir(exist_ok=True)
        (BUILD / folder / "cotillion_world.py").write_text("\n".join(lines) + "\n", "utf-8")


def componentize(*arguments: str) -> None:
    command = [".venv/bin/componentize-py", "--wit-path", "build/wit", "--world", "cotillion", *arguments]
    environment = {**os.environ, "VIRTUAL_ENV": os.path.abspath(".venv"), "RUST_BACKTRACE": "0"}
    result = subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True, errors="replace")
    # Its own launcher's traceback comes first, and says nothing of the application.
    print(result.stderr.split("AssertionError: ", 1)[-1], end="", file=sys.stderr)
    if result.returncode:
        sys.exit(1)


def main() -> None:
    for folder in ("wit", "bindings"):
        shutil.rmtree(BUILD / folder, ignore_errors=True)
    gather_wit()
    try:
        world = World(Wit(BUILD / "wit"), HELPER_IMPORTS.values())
    except (LookupError, StopIteration, RuntimeError):
        # If the WIT is wrong, this says how.
        componentize("bindings", "build/bindings")
        raise
    names = [f"--import-interface-name={it.id}={name}" for it, name in world.imports.items()]
    names += [f"--export-interface-name={it.id}={name}" for it, name in world.exports.items()]
    componentize(*names, "bindings", "build/bindings")
    for file in BUILD.glob("bindings/wit_world/imports/*.py"):
        # As cotillion/_links.py does to the real ones, so that `transaction.commit()` has a type.
        text = re.sub(r"@classmethod\s+(def \w+)\(cls, \w+: Self\b", r"\1(self", file.read_text("utf-8"))
        file.write_text(text, "utf-8")
    write_description(world)
    if "--bindings" not in sys.argv:
        paths = [f"--python-path={it}" for it in (".", "build/packages", "build/generated")]
        componentize(*names, "componentize", *paths, "cotillion.main", "--output", "build/app.wasm")
        built = BUILD / "app.wasm"
        built.write_bytes(mend(built.read_bytes()))
        built.replace("app.wasm")
        print("Wrote app.wasm")


main()
