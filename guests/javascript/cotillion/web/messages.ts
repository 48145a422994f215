// `Request` and `Response`, as the Fetch standard has them, with no handle of the host's in either.

import { decodeForm, encodeForm } from "./forms.ts";
import { from } from "./streams.ts";

type Bytes = Uint8Array<ArrayBuffer>;
/** Anything but a stream can be sent more than once, and with its length. */
export type Content = Bytes | Blob | ReadableStream<Bytes> | null;

const encode = (text: string) => new TextEncoder().encode(text);
export const NO_BODY = [204, 205, 304];
export const REDIRECTS = [301, 302, 303, 307, 308];

export function streamOf(bytes: () => Promise<Bytes>, onRead = () => {}): ReadableStream<Bytes> {
  async function pull(controller: ReadableStreamDefaultController<Bytes>): Promise<void> {
    onRead();
    const chunk = await bytes();
    if (chunk.length) controller.enqueue(chunk);
    controller.close();
  }
  return new ReadableStream({ pull }, { highWaterMark: 0 });
}

export async function bytesOf(content: Content): Promise<Bytes> {
  if (content instanceof Blob) return new Uint8Array(await content.arrayBuffer());
  if (!(content instanceof ReadableStream)) return content ?? new Uint8Array();
  const [reader, chunks] = [content.getReader(), [] as Bytes[]];
  for (let next = await reader.read(); !next.done; next = await reader.read()) chunks.push(chunk(next.value));
  const all = new Uint8Array(chunks.reduce((sum, it) => sum + it.length, 0));
  let at = 0;
  for (const it of chunks) {
    all.set(it, at);
    at += it.length;
  }
  return all;
}

export function chunk(value: unknown): Bytes {
  if (value instanceof Uint8Array) return value as Bytes;
  throw new TypeError(`a body's stream must give Uint8Arrays, not ${typeof value}`);
}

/** A body's content, and the type that it implies. */
function extract(body: BodyInit | null | undefined): [Content, string?] {
  if (body === undefined || body === null) return [null];
  if (body instanceof ReadableStream) return [body];
  if (body instanceof ArrayBuffer) return [new Uint8Array(body.slice(0))];
  if (ArrayBuffer.isView(body)) return [new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice()];
  if (body instanceof FormData) return extract(encodeForm(body));
  if (body instanceof Blob) return [body, body.type];
  if (typeof body === "object" && Symbol.asyncIterator in body) return [from(body as AsyncIterable<Bytes>)];
  const type = body instanceof URLSearchParams ? "application/x-www-form-urlencoded" : "text/plain";
  return [encode(`${body}`), `${type};charset=UTF-8`];
}

/** Takes a message's content, which uses it up. */
export let take: (message: Body) => Content;

class Body {
  readonly headers: Headers;
  #content: Content;
  /** What `body` gave, if the content is no stream itself. */
  #stream?: ReadableStream<Bytes>;
  #isUsed = false;

  static {
    take = (message) => {
      if (message.bodyUsed) throw new TypeError("Body is unusable: Body has already been read");
      message.#isUsed = message.#content !== null;
      return message.#content;
    };
  }

  constructor(body: BodyInit | null | undefined, headers: HeadersInit | undefined) {
    const [content, type] = extract(body);
    this.#content = content;
    this.headers = new Headers(headers instanceof Headers ? [...headers] : (headers ?? []));
    if (type && !this.headers.has("content-type")) this.headers.set("content-type", type);
  }

  get body(): ReadableStream<Bytes> | null {
    const content = this.#content;
    if (content === null || content instanceof ReadableStream) return content;
    const use = () => {
      this.#isUsed = true;
    };
    this.#stream ??= streamOf(() => bytesOf(content), use);
    return this.#stream;
  }

  get bodyUsed(): boolean {
    return this.#isUsed || (this.#content instanceof ReadableStream && this.#content.locked);
  }

  /** The content, for a clone. */
  protected share(): Content {
    if (this.bodyUsed) throw new TypeError("Body has already been consumed.");
    if (!(this.#content instanceof ReadableStream)) return this.#content;
    const [own, other] = this.#content.tee();
    this.#content = own;
    return other;
  }

  async bytes(): Promise<Bytes> {
    const content = take(this);
    return content instanceof Uint8Array ? content.slice() : bytesOf(content);
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    return (await this.bytes()).buffer;
  }

  async blob(): Promise<Blob> {
    return new Blob([await this.bytes()], { type: this.headers.get("content-type") ?? "" });
  }

  async text(): Promise<string> {
    return new TextDecoder().decode(await bytesOf(take(this)));
  }

  async json(): Promise<unknown> {
    return JSON.parse(await this.text());
  }

  async formData(): Promise<FormData> {
    return decodeForm(await bytesOf(take(this)), this.headers.get("content-type") ?? "");
  }
}

export class Request extends Body {
  readonly url: string;
  readonly method: string;
  readonly redirect: RequestRedirect;
  #signal?: AbortSignal | null;

  constructor(input: Request | URL | string, init: RequestInit = {}) {
    const from = input instanceof Request ? input : undefined;
    const [method, body] = [init.method ?? from?.method ?? "GET", init.body ?? (from && take(from))];
    super(body, init.headers ?? from?.headers);
    this.url = from?.url ?? new URL(`${input}`).href;
    this.method = /^(delete|get|head|options|post|put)$/i.test(method) ? method.toUpperCase() : method;
    this.redirect = init.redirect ?? from?.redirect ?? "follow";
    this.#signal = init.signal === undefined && from ? from.#signal : init.signal;
    if (body !== undefined && body !== null && (this.method === "GET" || this.method === "HEAD")) {
      throw new TypeError("Request with GET/HEAD method cannot have body.");
    }
  }

  get signal(): AbortSignal {
    this.#signal ??= new AbortController().signal;
    return this.#signal;
  }

  clone(): Request {
    return new Request(this, { body: this.share() });
  }

  get [Symbol.toStringTag](): string {
    return "Request";
  }
}

export class Response extends Body {
  readonly status: number;
  readonly statusText: string;
  url = "";
  redirected = false;
  type: ResponseType = "default";

  constructor(body?: BodyInit | null, init?: ResponseInit | null) {
    super(body, init?.headers);
    this.status = Math.trunc(init?.status ?? 200);
    this.statusText = init?.statusText ?? "";
    if (!(this.status >= 200 && this.status <= 599)) throw new RangeError("a status is from 200 to 599");
    if (body !== undefined && body !== null && NO_BODY.includes(this.status)) {
      throw new TypeError(`a response with the status ${this.status} has no body`);
    }
  }

  static json(data: unknown, init?: ResponseInit): Response {
    const text = JSON.stringify(data);
    if (text === undefined) throw new TypeError("Value is not JSON serializable");
    const response = new Response(encode(text), init);
    if (!response.headers.has("content-type")) response.headers.set("content-type", "application/json");
    return response;
  }

  static redirect(url: string | URL, status = 302): Response {
    if (!REDIRECTS.includes(status)) throw new RangeError(`${status} is not the status of a redirect`);
    return new Response(null, { status, headers: { location: new URL(url).href } });
  }

  static error(): Response {
    return Object.assign(new Response(), { status: 0, type: "error" });
  }

  get ok(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  clone(): Response {
    const { url, redirected, type } = this;
    return Object.assign(new Response(this.share(), this), { url, redirected, type });
  }

  get [Symbol.toStringTag](): string {
    return "Response";
  }
}
