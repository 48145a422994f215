"""The module that componentize-py is given. It loads app.py and matches it to the world.

All of this runs once, at build time: the component is a snapshot of the interpreter afterwards.
"""

import importlib
from typing import Any

from cotillion_world import PACKAGES, PROJECT, http
from wit_world import exports

from . import _clients, _files, _links, _stdlib, _wsgi

_files.install()
_files.keep(PROJECT)
_stdlib.install()
_clients.install()
_links.check_imports()

app = importlib.import_module("app")
component = getattr(app, "component", None)
# As a WSGI server would find it.
application = getattr(component, "_http", None) or getattr(app, "application", None) or getattr(app, "app", None)
helper: dict[str, Any] = {}

if hasattr(exports, "Lifecycle") and not hasattr(app, "Lifecycle"):
    from ._component import Component
    from ._exports import Callable, Export, Hooks, Lifecycle, Worker

    if component is None and hasattr(exports, "IncomingHandler") and callable(application):
        component = Component(lambda *_: None)
    if not isinstance(component, Component):
        raise RuntimeError("app.py has no component: add `component = cotillion.Component(start)`")
    Export.component = component
    helper |= {it.__name__: it for it in (Callable, Hooks, Lifecycle, Worker)}

# Refuse code that the host would never call.
for export, interface, attribute in (
    ("Lifecycle", "cotillion:lifecycle/lifecycle@0.1.0", "_start"),
    ("Callable", "cotillion:lifecycle/callable@0.1.0", "_operations"),
    ("Hooks", "cotillion:lifecycle/hooks@0.1.0", "_hooks"),
    ("Worker", "cotillion:lifecycle/worker@0.1.0", "_work"),
    ("IncomingHandler", "wasi:http/incoming-handler@0.2.6", "_http"),
):
    if getattr(component, attribute, None) and not hasattr(exports, export):
        raise RuntimeError(f"app.py needs an export: add `export {interface};` to wit/world.wit")

if hasattr(exports, "IncomingHandler") and not hasattr(app, "IncomingHandler"):
    wsgi: Any = application
    if not callable(wsgi):
        raise RuntimeError(
            "wit/world.wit exports wasi:http/incoming-handler: "
            "remove that line, or add a function with @component.http to app.py"
        )

    class IncomingHandler:
        def handle(self, request: http.IncomingRequest, out: http.ResponseOutparam) -> None:
            _wsgi.serve(wsgi, request, out)

    helper["IncomingHandler"] = IncomingHandler


def __getattr__(name: str) -> Any:
    """Exports of the application's own are classes in app.py."""
    if name not in helper and not hasattr(app, name):
        raise AttributeError(f"app.py has no class {name}, which the world exports")
    return helper.get(name) or getattr(app, name)


_links.guard_exports(__getattr__, app)
_files.keep([*PACKAGES, *_files.unloaded_library()])
_stdlib.end_build()
