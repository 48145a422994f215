// POST /notes keeps the body as a note, and GET /notes/SLUG shows it.

import * as notes from "example:polyglot/notes";
import { bytes, type Handle, require, text } from "./cotillion.ts";
import { server } from "./cotillion-http.ts";

export const { lifecycle, callable, worker, hooks, incomingHandler } = server<Handle>({
  start: (components) => require(components, "page"),

  async fetch(page, request) {
    const { pathname } = new URL(request.url);
    if (request.method === "POST" && pathname === "/notes") {
      const body = await request.text();
      if (!body.trim()) return new Response("a note cannot be empty\n", { status: 400 });
      const location = `/notes/${notes.add(body)}`;
      return new Response(`${location}\n`, { status: 201, headers: { location } });
    }

    const slug = pathname.match(/^\/notes\/([a-z0-9-]+)$/)?.[1];
    const note = request.method === "GET" && slug ? notes.read(slug) : undefined;
    if (!note) return new Response("there is no such note\n", { status: 404 });
    const html = page.call("render", bytes(`${note.text}\n\nReads: ${note.reads}`));
    return new Response(text(html), { headers: { "content-type": "text/html; charset=utf-8" } });
  },
});
