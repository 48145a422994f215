// Serve HTTP from a component, with the standard `Request` and `Response`.

import { type IncomingRequest, OutgoingResponse, ResponseOutparam } from "wasi:http/types@0.2.10";
import { bytesOf, NO_BODY, Request as OwnRequest, Response as OwnResponse, take } from "./cotillion/web/messages.ts";
import { fromFields, Handles, receive, send, toFields } from "./cotillion/web/wasi.ts";
import { type Awaitable, component, type Definition, wrongType } from "./cotillion.ts";

export interface Execution {
  /** Keeps the instance on this request, after its response, until the promise has settled. */
  waitUntil(promise: Promise<unknown>): void;
}

/** A component that serves its `listen` address. */
export interface Server<State> extends Definition<State> {
  /** Answers one request. An exception is logged, and the client gets a bare 500. */
  fetch(state: State, request: Request, execution: Execution): Awaitable<Response>;
}

/** As `component`, with a fifth export: `incomingHandler`. */
export function server<State>(definition: Server<State>) {
  const exports = component(definition);

  async function handle(incoming: IncomingRequest, out: ResponseOutparam): Promise<void> {
    const [handles, later] = [new Handles(), [] as Promise<unknown>[]];
    const execution = { waitUntil: (promise: Promise<unknown>) => void later.push(promise.catch(console.error)) };
    const isHead = handles.add(incoming).method().tag === "head";
    const answer = () => definition.fetch(exports.state(), convert(incoming, handles) as unknown as Request, execution);
    const [head, content, hasBody] = await prepare(answer, isHead);
    const [body, outgoing] = [head.body(), new Handles()];
    ResponseOutparam.set(out, { tag: "ok", val: head });
    // The Content-Length of a response with no body is that of the body that it stands for.
    await send(content, body, outgoing).catch((error) => hasBody && console.error("the response was cut off:", error));
    outgoing.close(undefined);
    for (const promise of later) await promise;
    handles.close(new TypeError("the request has ended"));
  }

  return { ...exports, incomingHandler: { handle } };
}

/** Serves a module's `export default`, such as a Hono app, if the module exports no handler of its own. */
export function withDefault(app: { default?: { fetch?(...args: unknown[]): Awaitable<Response> } }): object {
  const fetch = app.default?.fetch?.bind(app.default);
  if (!fetch) return app;
  return { ...server({ start() {}, fetch: (_, request, execution) => fetch(request, {}, execution) }), ...app };
}

function convert(incoming: IncomingRequest, handles: Handles): OwnRequest {
  const [verb, authority] = [incoming.method(), incoming.authority() ?? "localhost"];
  const method = verb.tag === "other" ? verb.val : verb.tag.toUpperCase();
  const headers = [["host", authority], ...fromFields(incoming.headers())] as [string, string][];
  const url = `${incoming.scheme()?.tag === "HTTPS" ? "https" : "http"}://${authority}${incoming.pathWithQuery() ?? "/"}`;
  const body = method === "GET" || method === "HEAD" ? null : receive(incoming.consume(), handles);
  return new OwnRequest(url, { method, headers, body });
}

async function prepare(answer: () => Awaitable<unknown>, isHead: boolean) {
  try {
    const response = await answer();
    if (!(response instanceof OwnResponse) || !response.status) throw wrongType("fetch", "a Response", response);
    const [taken, headers, hasBody] = [
      take(response),
      new Headers([...response.headers]),
      !isHead && !NO_BODY.includes(response.status),
    ];
    const content = taken instanceof Blob ? await bytesOf(taken) : taken;
    if (content instanceof Uint8Array && !headers.has("content-length"))
      headers.set("content-length", `${content.length}`);
    // `fetch` has decoded the body that these describe.
    if (response.url && /^(gzip|deflate)$/.test(headers.get("content-encoding") ?? "")) {
      for (const name of ["content-encoding", "content-length"]) headers.delete(name);
    }
    if (!hasBody && content instanceof ReadableStream) content.cancel().catch(() => {});
    return [headOf(response.status, headers), hasBody ? content : null, hasBody] as const;
  } catch (error) {
    console.error(error);
    return [headOf(500, new Headers()), null, false] as const;
  }
}

function headOf(status: number, headers: Headers): OutgoingResponse {
  const head = new OutgoingResponse(toFields(headers));
  head.setStatusCode(status);
  return head;
}
