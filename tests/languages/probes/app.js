// Uses every part of the JavaScript helper. probes/app.py does the same things.

import * as caller from "cotillion:plugins/caller@0.1.0";
import * as manage from "cotillion:plugins/manage@0.1.0";
import * as sets from "cotillion:plugins/sets@0.1.0";
import * as sql from "cotillion:postgres/sql@0.1.0";
import { bytes, require, text } from "./cotillion.ts";
import { server } from "./cotillion-http.ts";

function misbehave() {
  throw new RangeError("no luck");
}

function begin(controller) {
  controller.enqueue(bytes("a beginning"));
}

export const { lifecycle, callable, worker, hooks, incomingHandler } = server({
  async start(components, context) {
    const needed = context.config("needs");
    if (needed) require(components, needed);
    await new Promise((resolve) => setTimeout(resolve, 1));
    return { calls: 0, ticks: 0, spoiled: false };
  },

  value: () => "probed",

  operations: {
    count: (probe) => `${++probe.calls}`,
    fail: () => misbehave(),
    wrong: () => 7,
    year: (_, payload) => `${new Date(text(payload)).getUTCFullYear()}`,
    reach: async (_, port) => (await fetch(`http://127.0.0.1:${text(port)}/`)).text(),
    install(_, payload) {
      const upload = manage.begin("hooks", "acme");
      upload.write(payload);
      return manage.commit(upload, undefined);
    },
    plugins() {
      const [{ name, state }] = sets.members("hooks");
      return `${name} ${state}, ${manage.usageOf("hooks", name).calls} calls, for ${caller.get().val}`;
    },
    transact() {
      sql.runScript("create table notes (id int unique deferrable initially deferred)");
      for (const val of [1n, 2n]) {
        using transaction = sql.begin();
        transaction.execute("insert into notes values ($1)", [{ tag: "integer", val }]);
        if (val === 1n) transaction.commit();
      }
      const [transaction, errors] = [sql.begin(), []];
      transaction.execute("insert into notes values (1)", []);
      for (const step of [
        () => transaction.commit(),
        () => transaction.rollback(),
        () => sql.query("select $1", [1]),
      ]) {
        try {
          step();
        } catch (error) {
          errors.push(error.message);
        }
      }
      return `${sql.query("select from notes", []).rows.length} row; ${errors}`;
    },
    spoil(probe) {
      probe.spoiled = true;
      return new Uint8Array();
    },
  },

  work(probe) {
    console.log(`tick ${++probe.ticks}`);
    return probe.ticks < 2 ? 1 : "done";
  },

  hooks: {
    fresh: { kind: "readiness", timeoutMs: 60_000, run: (probe) => (probe.spoiled ? misbehave() : "all well") },
    farewell: {
      kind: "shutdown",
      run: (probe, reason) => console.log(`leaving after ${probe.ticks} ticks, because of ${reason}`),
    },
  },

  async fetch(_, request) {
    const { pathname, search } = new URL(request.url);
    if (pathname === "/fail") misbehave();
    if (pathname === "/leak") sql.begin().execute("insert into nowhere values (1)", []);
    if (pathname === "/cut") return new Response(new ReadableStream({ start: begin, pull: misbehave }));
    if (pathname === "/cookies") {
      const cookies = request.headers.get("cookie").split("; ");
      return new Response(null, { headers: cookies.map((cookie) => ["set-cookie", cookie]) });
    }
    const seen = `${request.method} ${search.slice(1)} ${request.headers.get("x-name")}`;
    return new Response(await request.arrayBuffer(), { status: 201, headers: { "x-seen": seen } });
  },
});
