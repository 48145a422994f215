// Sets up the full engine, StarlingMonkey. Its own `fetch`, `Request` and `Response` leak the host's handles, and trap
// on ordinary failures. It never frees the text of a URL, the content of a `File`, or an `AbortSignal`. So all those are replaced.

import "./full-jobs.ts";
import "./full-early.ts";
import "./globals.ts";
import "./web/keys.ts";
import { AbortController, AbortSignal } from "./web/abort.ts";
import { fetch } from "./web/fetch.ts";
import { File, FormData } from "./web/form-data.ts";
import { Request, Response, streamOf } from "./web/messages.ts";
import { TextDecoderStream, TextEncoderStream } from "./web/streams.ts";
import { URL } from "./web/url.ts";

Object.assign(globalThis, { AbortController, AbortSignal, fetch, File, FormData, Request, Response, URL });
Object.assign(globalThis, { TextDecoderStream, TextEncoderStream });

// The engine's would wait on its own loop, which does not turn while ours waits.
Blob.prototype.stream = function () {
  return streamOf(async () => new Uint8Array(await this.arrayBuffer()));
};
