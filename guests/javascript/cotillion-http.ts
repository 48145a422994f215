// Serve HTTP from a component, with the standard `Request` and `Response`.
//
// This goes to `wasi:http` itself, because the engine's own `fetch` event works only once in each instance.

import { Fields, type IncomingRequest, OutgoingBody, OutgoingResponse, ResponseOutparam } from "wasi:http/types@0.2.10";
import type { InputStream, OutputStream } from "wasi:io/streams@0.2.10";
import { type Awaitable, component, type Definition, describe, wrongType } from "./cotillion.ts";

/** The most that is asked of the host in one read. */
const READ = BigInt(65_536);
/** The most that `blockingWriteAndFlush` takes. */
const WRITE = 4096;

/** A component that serves its `listen` address. */
export interface Server<State> extends Definition<State> {
  /** Answers one request. An exception is logged, and the client gets a bare 500. */
  fetch(state: State, request: Request): Awaitable<Response>;
}

/** As `component`, with a fifth export: `incomingHandler`. */
export function server<State>(definition: Server<State>) {
  const exports = component(definition);

  async function handle(incoming: IncomingRequest, out: ResponseOutparam): Promise<void> {
    const held = new Held();
    try {
      const answer = () => definition.fetch(exports.state(), convert(held.add(incoming), held));
      const [head, content] = await respond(answer);
      await send(head, content, out);
    } catch (error) {
      console.error(`the response was cut off: ${describe(error)}`);
    } finally {
      held.release();
    }
  }

  return { ...exports, incomingHandler: { handle } };
}

/** One request's handles. The engine would free them too late, and a child must go before its parent. */
class Held {
  private readonly handles: Disposable[] = [];
  released = false;

  add<T extends Disposable>(handle: T): T {
    this.handles.unshift(handle);
    return handle;
  }

  release(): void {
    this.released = true;
    for (const handle of this.handles) handle[Symbol.dispose]();
  }
}

function convert(incoming: IncomingRequest, held: Held): Request {
  const verb = incoming.method();
  const method = verb.tag === "other" ? verb.val : verb.tag.toUpperCase();
  const headers = new Headers();
  for (const [name, value] of held.add(incoming.headers()).entries()) {
    headers.append(name, String.fromCharCode(...value));
  }
  const url = `http://${incoming.authority()}${incoming.pathWithQuery() ?? "/"}`;
  if (method === "GET" || method === "HEAD") return new Request(url, { method, headers });
  const stream = held.add(held.add(incoming.consume()).stream());
  return new Request(url, { method, headers, body: readable(stream, held) });
}

function readable(stream: InputStream, held: Held): ReadableStream<Uint8Array> {
  function pull(controller: ReadableStreamDefaultController<Uint8Array>): void {
    if (held.released) throw new Error("the request has ended");
    try {
      controller.enqueue(stream.blockingRead(READ));
    } catch (error) {
      if (!isClosed(error)) throw new Error("the request's body was cut short");
      controller.close();
    }
  }
  // With no queue, nothing waits for a body that the handler does not read.
  return new ReadableStream({ pull }, { highWaterMark: 0 });
}

type Content = ReadableStreamDefaultReader<Uint8Array> | undefined;

async function respond(answer: () => Awaitable<Response>): Promise<[OutgoingResponse, Content]> {
  try {
    const response = await answer();
    if (!(response instanceof Response)) throw wrongType("fetch", "a Response", response);
    const content = response.body?.getReader();
    return [headOf(response.status, [...response.headers]), content];
  } catch (error) {
    console.error(describe(error));
    return [headOf(500, []), undefined];
  }
}

function headOf(status: number, headers: [string, string][]): OutgoingResponse {
  const latin1 = (value: string) => Uint8Array.from(value, (character) => character.charCodeAt(0));
  const head = new OutgoingResponse(Fields.fromList(headers.map(([name, value]) => [name, latin1(value)])));
  head.setStatusCode(status);
  return head;
}

/** A body that is dropped unfinished is cut, so that the client can tell. A client that has left is no error. */
async function send(head: OutgoingResponse, content: Content, out: ResponseOutparam): Promise<void> {
  const body = head.body();
  ResponseOutparam.set(out, { tag: "ok", val: head });
  const stream = body.write();
  try {
    if (content) await copy(content, stream);
  } catch (error) {
    for (const handle of [stream, body]) handle[Symbol.dispose]();
    if (isClosed(error)) return await content?.cancel();
    throw error;
  }
  stream[Symbol.dispose]();
  OutgoingBody.finish(body, undefined);
}

async function copy(content: NonNullable<Content>, stream: OutputStream): Promise<void> {
  for (let next = await content.read(); !next.done; next = await content.read()) {
    const chunk = next.value;
    if (!(chunk instanceof Uint8Array)) throw wrongType("a response's stream", "a Uint8Array", chunk);
    for (let at = 0; at < chunk.length; at += WRITE) stream.blockingWriteAndFlush(chunk.subarray(at, at + WRITE));
  }
}

/** Whether a stream's error is only its end. Any other holds a handle, which this frees. */
function isClosed(error: unknown): boolean {
  const cause = (error as { payload?: { tag: string; val?: Disposable } } | undefined)?.payload;
  if (cause?.tag === "last-operation-failed") cause.val?.[Symbol.dispose]();
  return cause?.tag === "closed";
}
