"""Keeps the application's files in the component, to be read and imported as though they were on disk."""

import builtins
import contextlib
import io
import os
import stat
import sys
import tokenize
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

PROJECT, LIBRARY = "/0", "/python"
# Parts of the standard library that cannot work here, and would double its size.
LEFT_OUT = {"config-3.14-wasm32-wasi", "ensurepip", "idlelib", "pydoc_data", "tkinter", "turtledemo"}
LEFT_OUT |= {"__pycache__", "curses", "site-packages", "turtle.py", "venv"}

files: dict[str, tuple[os.stat_result, bytes]] = {}
folders: dict[str, set[str]] = {}
real_open, real_stat = io.open, os.stat


def keep(paths: Iterable[str]) -> None:
    for path in list(paths):
        with real_open(path, "rb") as file:
            files[path] = real_stat(path), zlib.compress(file.read(), 3)
        while (folder := os.path.dirname(path)) != "/":
            folders.setdefault(folder, set()).add(os.path.basename(path))
            path = folder


def unloaded_library() -> Iterator[str]:
    loaded = {vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__")}
    for folder, inner, names in os.walk(LIBRARY):
        inner[:] = set(inner) - LEFT_OUT
        paths = (f"{folder}/{name}" for name in set(names) - LEFT_OUT if name.endswith(".py"))
        yield from (path for path in paths if path not in loaded)


def locate(path: object) -> str:
    """A relative path is taken from the project's folder."""
    if not isinstance(path, str | os.PathLike) or os.fspath(path) in ("", "."):
        return ""
    return os.path.normpath(os.path.join(PROJECT, os.fsdecode(path)))


class MemoryFile(io.BytesIO):
    name: str | None = None


def opened(content: bytes, name: str | None, mode: str, *text_options: str | None) -> Any:
    file = MemoryFile(content)
    file.name = name
    return file if "b" in mode else io.TextIOWrapper(file, *text_options)  # type: ignore[arg-type]


def open_file(
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    if (path := locate(file)) in files and set(mode) <= set("rbt"):
        return opened(zlib.decompress(files[path][1]), os.fspath(file), mode, encoding, errors, newline)
    return real_open(file, mode, buffering, encoding, errors, newline, *args, **kwargs)


def status(path: str) -> os.stat_result | None:
    if path in folders:
        times = {f"st_{it}time{unit}": 0 for it in "amc" for unit in ("", "_ns")}
        return os.stat_result((stat.S_IFDIR | 0o555, *[0] * 9), times)
    return files[path][0] if path in files else None


class Entry:
    """As `os.DirEntry`."""

    def __init__(self, folder: str, name: str):
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> str:
        return self.path

    def stat(self, **_: bool) -> os.stat_result | None:
        return status(locate(self.path))

    def is_dir(self, **_: bool) -> bool:
        return locate(self.path) in folders

    def is_file(self, **_: bool) -> bool:
        return not self.is_dir()

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink


class Listing(contextlib.AbstractContextManager["Listing"]):
    """As the result of `os.scandir`."""

    def __init__(self, folder: Any):
        self.entries = (Entry(os.fsdecode(folder), name) for name in sorted(folders[locate(folder)]))
        self.close = self.entries.close

    def __iter__(self) -> "Listing":
        return self

    def __next__(self) -> Entry:
        return next(self.entries)

    def __exit__(self, *_: object) -> None:
        self.close()


def install() -> None:
    """Makes the functions that read files look here first. The import system calls those of `posix` and `_io`."""

    def shadow(name: str, answer: Callable[[Any], object]) -> None:
        real = getattr(os, name)

        def function(path: Any = ".", **options: Any) -> object:
            is_kept = not options.get("dir_fd") and status(locate(path))
            return (answer(path) if is_kept else None) or real(path, **options)

        for module in (os, sys.modules["posix"]):
            setattr(module, name, function)

    shadow("stat", lambda path: status(locate(path)))
    shadow("lstat", lambda path: status(locate(path)))
    shadow("listdir", lambda path: sorted(folders.get(locate(path), ())))
    shadow("scandir", lambda path: locate(path) in folders and Listing(path))
    for module, name in ((builtins, "open"), (io, "open"), (tokenize, "_builtin_open")):
        setattr(module, name, open_file)
    setattr(sys.modules["_io"], "open_code", lambda path: open_file(path, "rb"))  # noqa: B010
