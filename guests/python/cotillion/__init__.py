"""Write a cotillion-host component as a few plain functions.

`Component(start)` names the function that builds the component's state, and its decorators
add the rest. `Components`, `Context` and `Handle` are the generated bindings, unwrapped.
"""

from importlib.util import find_spec

from ._errors import fallible

# A plugin's world may have no lifecycle.
if find_spec("wit_world.imports.cotillion_types"):
    from wit_world.imports.cotillion_types import Components, Context, Handle, Signal

    from ._component import Component, require

__all__ = ["Component", "Components", "Context", "Handle", "Signal", "fallible", "require"]
