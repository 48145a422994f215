// `fetch`, over `wasi:http`.

import { handle } from "wasi:http/outgoing-handler@0.2.10";
import { type ErrorCode, type IncomingResponse, OutgoingRequest } from "wasi:http/types@0.2.10";
import { afterCall } from "../loop.ts";
import { bytesOf, type Content, NO_BODY, REDIRECTS, Request, Response, take } from "./messages.ts";
import { CHUNK, caseOf, fromFields, Handles, receive, send, toFields } from "./wasi.ts";

type Sendable = Exclude<Content, Blob>;

const MOST_REDIRECTS = 20;
/** Node.js's names, which packages look for. */
const CODES: Record<string, string> = {
  "connection-refused": "ECONNREFUSED",
  "connection-terminated": "ECONNRESET",
  "connection-timeout": "ETIMEDOUT",
  "DNS-error": "ENOTFOUND",
};

/** For each response whose body has not ended: a function that ends it, unless it is being read. */
const unfinished = new Set<() => void>();
afterCall.push(() => {
  for (const endIfAbandoned of unfinished) endIfAbandoned();
});

function failure(reason: string, code = reason): TypeError {
  return new TypeError("fetch failed", { cause: Object.assign(new Error(reason), { code }) });
}

export async function fetch(input: Request | URL | string, init?: RequestInit): Promise<Response> {
  const request = new Request(input, init);
  const { headers, signal } = request;
  const taken = take(request);
  let [url, method, content] = [
    new URL(request.url),
    request.method,
    taken instanceof Blob ? await bytesOf(taken) : taken,
  ];
  for (const [name, value] of Object.entries({ accept: "*/*", "user-agent": "cotillion-host" })) {
    if (!headers.has(name)) headers.set(name, value);
  }
  for (let redirects = 0; ; redirects++) {
    const response = await exchange(method, url, headers, content, signal);
    const [{ status }, location] = [response, response.headers.get("location")];
    if (!REDIRECTS.includes(status) || location === null || request.redirect === "manual") {
      return Object.assign(response, { url: url.href.split("#")[0], redirected: redirects > 0, type: "basic" });
    }
    await response.body?.cancel().catch(() => {});
    if (request.redirect === "error" || redirects === MOST_REDIRECTS) throw failure("unexpected redirect");
    const [next, dropped] = [new URL(location, url), [] as string[]];
    if ((status === 303 && method !== "HEAD") || (status < 303 && method === "POST")) {
      [method, content] = ["GET", null];
      dropped.push("content-encoding", "content-language", "content-length", "content-location", "content-type");
    }
    if (content instanceof ReadableStream) throw failure("a stream cannot be sent again after a redirect");
    if (next.origin !== url.origin) dropped.push("authorization", "cookie");
    for (const name of dropped) headers.delete(name);
    url = next;
  }
}

async function exchange(method: string, url: URL, headers: Headers, content: Sendable, signal: AbortSignal) {
  signal.throwIfAborted();
  if (!/^https?:$/.test(url.protocol) || url.username)
    throw failure("only HTTP URLs with no credentials can be fetched");
  if (content instanceof Uint8Array || (!content && /^(POST|PUT|PATCH)$/.test(method))) {
    headers.set("content-length", `${content?.length ?? 0}`);
  }
  const [upload, download] = [new Handles(), new Handles()];
  let endIfAbandoned = () => {};
  function close(reason?: unknown): void {
    for (const handles of [upload, download]) handles.close(reason);
    signal.removeEventListener("abort", abort);
    unfinished.delete(endIfAbandoned);
  }
  const abort = () => close(signal.reason);
  signal.addEventListener("abort", abort);

  try {
    const request = download.add(new OutgoingRequest(toFields(headers)));
    request.setMethod({ tag: "other", val: method });
    request.setScheme({ tag: url.protocol === "https:" ? "HTTPS" : "HTTP" });
    request.setAuthority(url.host);
    request.setPathWithQuery(url.pathname + url.search);
    // If the server stops reading, its answer or its failure is the outcome.
    if (content) send(content, request.body(), upload).catch((error) => close(error));
    const future = download.add(handle(download.remove(request), undefined));
    await download.wait(future.subscribe());
    download.check();
    const outcome = future.get()?.val as { tag: "ok"; val: IncomingResponse } | { tag: "err"; val: ErrorCode };
    if (outcome.tag === "err") throw Object.assign(new Error(), { payload: outcome.val });

    const incoming = download.add(outcome.val);
    const init = { status: incoming.status(), headers: new Headers(fromFields(incoming.headers())) };
    if (method === "HEAD" || NO_BODY.includes(init.status)) {
      close();
      return new Response(null, init);
    }
    const body = receive(incoming.consume(), download, CHUNK, close);
    endIfAbandoned = () => {
      if (!body.locked || !download.isWaiting) close(new TypeError("the body was not read before its call ended"));
    };
    unfinished.add(endIfAbandoned);
    const encoding = init.headers.get("content-encoding");
    const isCompressed = encoding === "gzip" || encoding === "deflate";
    return new Response(isCompressed ? body.pipeThrough(new DecompressionStream(encoding)) : body, init);
  } catch (error) {
    close(error);
    const code = caseOf(error)?.tag;
    throw code ? failure(`${code}: ${url.origin}`, CODES[code] ?? code) : error;
  }
}
