// Sets up the full engine, StarlingMonkey. Its own `fetch`, `Request` and `Response` leak the host's handles, and trap
// on ordinary failures, so they are replaced.

import "./full-jobs.ts";
import "./globals.ts";
import { after } from "./loop.ts";
import { fetch } from "./web/fetch.ts";
import { Request, Response, streamOf } from "./web/messages.ts";

Object.assign(globalThis, { fetch, Request, Response });

// These two would wait on the engine's own loop, which does not turn while ours waits.
AbortSignal.timeout = (milliseconds) => {
  const controller = new AbortController();
  const expire = () => controller.abort(new DOMException("The operation was aborted due to timeout", "TimeoutError"));
  after(milliseconds, expire, true);
  return controller.signal;
};
Blob.prototype.stream = function () {
  return streamOf(async () => new Uint8Array(await this.arrayBuffer()));
};
