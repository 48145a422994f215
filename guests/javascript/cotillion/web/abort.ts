// `AbortController` and `AbortSignal`, as the DOM standard has them.

import { after } from "../loop.ts";

type Listener = EventListenerOrEventListenerObject | null;

let abort: (signal: AbortSignal, reason: unknown) => void;
let aborts = 0;

// The engine's ignores `signal`.
const enginesOwn = EventTarget.prototype.addEventListener;
EventTarget.prototype.addEventListener = function (type, listener, options) {
  const signal = typeof options === "object" ? options?.signal : undefined;
  if (signal?.aborted) return;
  enginesOwn.call(this, type, listener, options);
  signal?.addEventListener("abort", () => this.removeEventListener(type, listener, options));
};

export class AbortSignal extends EventTarget {
  #abort?: { reason: unknown; order: number };
  #onabort: ((event: Event) => void) | null = null;
  /** Those given to `any`. They refer to this signal only while it has listeners, so a long-lived one does not keep it. */
  #sources: AbortSignal[] = [];
  #listeners = new Set<Listener>();

  static {
    abort = (signal, reason = new DOMException("This operation was aborted", "AbortError")) => {
      if (signal.aborted) return;
      signal.#abort = { reason, order: ++aborts };
      signal.dispatchEvent(new Event("abort"));
    };
  }

  static abort(reason?: unknown): AbortSignal {
    const signal = new AbortSignal();
    abort(signal, reason);
    return signal;
  }

  static timeout(milliseconds: number): AbortSignal {
    const signal = new AbortSignal();
    const expire = () => abort(signal, new DOMException("The operation was aborted due to timeout", "TimeoutError"));
    after(milliseconds, expire, true);
    return signal;
  }

  static any(signals: Iterable<AbortSignal>): AbortSignal {
    const [signal, sources] = [new AbortSignal(), [...signals]];
    const aborted = sources.find((source) => source.aborted);
    signal.#sources = aborted ? [aborted] : sources;
    return signal;
  }

  get aborted(): boolean {
    for (const source of this.#sources) {
      const its = source.aborted ? source.#abort : undefined;
      if (its && its.order < (this.#abort?.order ?? Infinity)) this.#abort = its;
    }
    return this.#abort !== undefined;
  }

  get reason(): unknown {
    return this.aborted ? this.#abort?.reason : undefined;
  }

  get onabort(): ((event: Event) => void) | null {
    return this.#onabort;
  }

  set onabort(handler) {
    if (this.#onabort) this.removeEventListener("abort", this.#onabort);
    this.#onabort = handler;
    if (handler) this.addEventListener("abort", handler);
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.reason;
  }

  addEventListener(type: string, listener: Listener, options?: AddEventListenerOptions | boolean): void {
    super.addEventListener(type, listener, options);
    if (type !== "abort" || this.aborted) return;
    this.#listeners.add(listener);
    for (const source of this.#sources) source.addEventListener("abort", this.#follow);
  }

  removeEventListener(type: string, listener: Listener, options?: EventListenerOptions | boolean): void {
    super.removeEventListener(type, listener, options);
    if (type === "abort" && this.#listeners.delete(listener) && !this.#listeners.size) this.#leaveSources();
  }

  #follow = (): void => {
    this.#leaveSources();
    this.dispatchEvent(new Event("abort"));
  };

  #leaveSources(): void {
    for (const source of this.#sources) source.removeEventListener("abort", this.#follow);
  }

  get [Symbol.toStringTag](): string {
    return "AbortSignal";
  }
}

export class AbortController {
  readonly signal = new AbortSignal();

  abort(reason?: unknown): void {
    abort(this.signal, reason);
  }
}
