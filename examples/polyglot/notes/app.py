"""Keeps notes in Redis, under the slugs that an earlier component gives them."""

from wit_world.exports.notes import Note
from wit_world.imports import commands as redis

from cotillion import Component, Components, Context, Handle, require


def start(components: Components, context: Context) -> Handle:
    return require(components, "slugs")


component = Component(start)


class Notes:
    """The export example:polyglot/notes."""

    def add(self, text: str) -> str:
        if not text.strip():
            raise ValueError("a note cannot be empty")
        slug = component.state.call("slug", text.encode()).decode()
        is_new = redis.set_if_absent(f"note:{slug}", text.encode(), None)
        if not is_new and redis.get(f"note:{slug}") != text.encode():
            raise ValueError(f"another note has the slug {slug}")
        return slug

    def read(self, slug: str) -> Note | None:
        text = redis.get(f"note:{slug}")
        if text is None:
            return None
        return Note(text.decode(), reads=redis.increment(f"reads:{slug}", 1))
