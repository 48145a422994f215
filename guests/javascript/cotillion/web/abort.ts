// `AbortController` and `AbortSignal`, as the DOM standard has them.

import { after } from "../loop.ts";

let abort: (signal: AbortSignal, reason: unknown) => void;

export class AbortSignal extends EventTarget {
  onabort: ((event: Event) => void) | null = null;
  /** It is never `undefined` once aborted. */
  #reason: unknown;

  static {
    abort = (signal, reason = new DOMException("This operation was aborted", "AbortError")) => {
      if (signal.aborted) return;
      signal.#reason = reason;
      signal.addEventListener("abort", (event) => signal.onabort?.(event), { once: true });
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
    function follow(): void {
      const first = sources.find((source) => source.aborted);
      if (!first) return;
      for (const source of sources) source.removeEventListener("abort", follow);
      abort(signal, first.reason);
    }
    for (const source of sources) source.addEventListener("abort", follow);
    follow();
    return signal;
  }

  get aborted(): boolean {
    return this.#reason !== undefined;
  }

  get reason(): unknown {
    return this.#reason;
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.#reason;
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
