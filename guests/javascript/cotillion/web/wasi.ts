// The headers and bodies of `wasi:http`, in either direction.

import { Fields, type IncomingBody, OutgoingBody } from "wasi:http/types@0.2.10";
import type { Pollable } from "wasi:io/poll@0.2.10";
import { whenReady } from "../loop.ts";
import { type Content, chunk } from "./messages.ts";

type Bytes = Uint8Array<ArrayBuffer>;

export const CHUNK = 65_536;
/** These are the host's to set. */
const FORBIDDEN =
  /^(connection|keep-alive|proxy-(authenticate|authorization|connection)|transfer-encoding|upgrade|host|http2-settings|te)$/;

/** The handles of one exchange. The engine would free them too late, and a child must go before its parent. */
export class Handles {
  #held: Disposable[] = [];
  #waits = new Set<() => void>();
  #closed?: { reason: unknown };

  get isWaiting(): boolean {
    return this.#waits.size > 0;
  }

  add<T extends Disposable>(handle: T): T {
    this.#held.unshift(handle);
    return handle;
  }

  /** Gives one back, to be consumed. */
  remove<T extends Disposable>(handle: T): T {
    this.#held = this.#held.filter((it) => it !== handle);
    return handle;
  }

  /** Using a handle after its end would trap, so this comes after every `await`. */
  check(): void {
    if (this.#closed) throw this.#closed.reason;
  }

  async wait(pollable: Pollable): Promise<void> {
    await new Promise<void>((resolve) => {
      const end = () => {
        cancel();
        this.#waits.delete(end);
        resolve();
      };
      const cancel = whenReady(pollable, end);
      this.#waits.add(end);
    });
    this.check();
  }

  close(reason: unknown): void {
    this.#closed ??= { reason };
    for (const end of this.#waits) end();
    for (const handle of this.#held.splice(0)) handle[Symbol.dispose]();
  }
}

export function toFields(headers: Headers): Fields {
  const own = [...headers].filter(([name]) => !FORBIDDEN.test(name));
  const latin1 = (value: string) =>
    /[^ -~]/.test(value) ? Uint8Array.from(value, (it) => it.charCodeAt(0)) : new TextEncoder().encode(value);
  try {
    return Fields.fromList(own.map(([name, value]) => [name, latin1(value)]));
  } catch {
    throw new TypeError(`one of these headers is not valid: ${own.map(([name]) => name).join(", ")}`);
  }
}

export function fromFields(fields: Fields): [string, string][] {
  const entries = fields.entries();
  fields[Symbol.dispose]();
  return Array.from(entries, ([name, value]) => [name, String.fromCharCode(...value)]);
}

/** The error case that an import has thrown, if that is what this is. */
export const caseOf = (error: unknown) =>
  (error as { payload?: { tag: string; val?: Disposable } } | undefined)?.payload;

/** Whether a stream's error is only its end. Any other holds a handle, which this frees. */
function isClosed(error: unknown): boolean {
  const cause = caseOf(error);
  if (cause?.tag === "last-operation-failed") cause.val?.[Symbol.dispose]();
  return cause?.tag === "closed";
}

/** `ahead` is how many bytes it reads before anything asks for them. `onEnd` runs when it needs its handles no more. */
export function receive(body: IncomingBody, handles: Handles, ahead = 0, onEnd = () => {}): ReadableStream<Bytes> {
  const stream = handles.add(handles.add(body).stream());

  async function pull(controller: ReadableStreamDefaultController<Bytes>): Promise<void> {
    for (handles.check(); ; await handles.wait(stream.subscribe()), handles.check()) {
      try {
        const bytes = stream.read(BigInt(CHUNK));
        if (bytes.length) return controller.enqueue(new Uint8Array(bytes));
      } catch (error) {
        const isWhole = isClosed(error);
        onEnd();
        return isWhole ? controller.close() : controller.error(new TypeError("terminated: the body was cut short"));
      }
    }
  }
  return new ReadableStream({ pull, cancel: onEnd }, { highWaterMark: ahead, size: (it) => it.length });
}

/** Returns false if the other side stopped reading. A body that is not finished is cut when its handles close. */
export async function send(content: Exclude<Content, Blob>, body: OutgoingBody, handles: Handles): Promise<boolean> {
  const stream = handles.add(handles.add(body).write());
  const reader = content instanceof ReadableStream ? content.getReader() : undefined;
  const next = async () => {
    const { done, value } = (await reader?.read()) ?? { done: true };
    return done ? undefined : chunk(value);
  };
  try {
    for (let rest = content instanceof Uint8Array ? content : await next(); rest; ) {
      handles.check();
      const room = rest.length && Number(stream.checkWrite());
      if (room) stream.write(rest.subarray(0, room));
      else if (rest.length) await handles.wait(stream.subscribe());
      rest = room < rest.length ? rest.subarray(room) : reader && (await next());
    }
  } catch (error) {
    reader?.cancel(error).catch(() => {});
    if (isClosed(error)) return false;
    throw caseOf(error)?.tag === "last-operation-failed"
      ? new TypeError("the body is longer than its Content-Length")
      : error;
  }
  handles.check();
  handles.remove(stream)[Symbol.dispose]();
  try {
    OutgoingBody.finish(handles.remove(body), undefined);
  } catch {
    throw new TypeError("the body is shorter than its Content-Length");
  }
  return true;
}
