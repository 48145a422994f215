"""The module that componentize-py is given. It loads app.py and matches it to the world.

All of this runs once, at build time: the component is a snapshot of the interpreter afterwards.
"""

import importlib
import linecache
import os
import sys
from typing import Any

from wit_world import exports

from ._component import Component
from ._exports import Callable, Export, Hooks, Lifecycle, Worker

__all__ = ["Callable", "Hooks", "Lifecycle", "Worker"]

# The standard library loads these on first use, when there are no files left to load them from.
for module in ("_strptime", "ast", "difflib", "encodings.idna", "tokenize", "unicodedata"):
    importlib.import_module(module)

app = importlib.import_module("app")
component = getattr(app, "component", None)
if not isinstance(component, Component):
    raise RuntimeError("app.py has no component: add `component = cotillion.Component(start)`")
Export.component = component

# Refuse code that the host would never call.
for export, interface, used in (
    ("Lifecycle", "cotillion:lifecycle/lifecycle@0.1.0", True),
    ("Callable", "cotillion:lifecycle/callable@0.1.0", component._operations),
    ("Hooks", "cotillion:lifecycle/hooks@0.1.0", component._hooks),
    ("Worker", "cotillion:lifecycle/worker@0.1.0", component._work),
    ("IncomingHandler", "wasi:http/incoming-handler@0.2.6", component._http),
):
    if used and not hasattr(exports, export):
        raise RuntimeError(f"app.py needs an export: add `export {interface};` to wit/world.wit")

if hasattr(exports, "IncomingHandler") and not component._http:
    raise RuntimeError(
        "wit/world.wit exports wasi:http/incoming-handler: "
        "remove that line, or add a function with @component.http to app.py"
    )
if component._http:
    from ._wsgi import IncomingHandler  # noqa: F401

# Keep the application's source, so that tracebacks can quote it. An entry with no time is never
# checked against the file.
for loaded in list(sys.modules.values()):
    path = getattr(loaded, "__file__", None)
    if path and path.startswith(os.path.dirname(app.__file__ or "") + os.sep):
        linecache.cache[path] = (0, None, linecache.getlines(path), path)


def __getattr__(name: str) -> Any:
    """Exports of the application's own are classes in app.py."""
    return getattr(app, name)
