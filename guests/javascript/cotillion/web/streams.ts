// What the Streams and Encoding standards have and the full engine's streams lack.

type Source<T> = AsyncIterable<T> | Iterable<T>;

export function from<T>(source: Source<T>): ReadableStream<T> {
  const items = (async function* () {
    yield* source;
  })();
  async function pull(controller: ReadableStreamDefaultController<T>): Promise<void> {
    const next = await items.next();
    if (next.done) controller.close();
    else controller.enqueue(next.value);
  }
  return new ReadableStream({ pull, cancel: async () => void (await items.return()) }, { highWaterMark: 0 });
}

async function* values<T>(this: ReadableStream<T>, { preventCancel = false } = {}): AsyncGenerator<T> {
  const reader = this.getReader();
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
  } finally {
    if (!preventCancel) await reader.cancel();
    reader.releaseLock();
  }
}

const { pipeTo: enginesPipeTo, pipeThrough: enginesPipeThrough } = ReadableStream.prototype;

/** The engine's takes no signal of ours, so an abort reaches it as an error of its source. */
async function pipeTo(this: ReadableStream, sink: WritableStream, { signal, ...options }: StreamPipeOptions = {}) {
  if (!signal) return enginesPipeTo.call(this, sink, options);
  const reader = this.getReader();
  let abort = () => {};
  const source: UnderlyingDefaultSource = {
    start(controller) {
      abort = () => {
        controller.error(signal.reason);
        if (!options.preventCancel) reader.cancel(signal.reason).catch(() => {});
      };
    },
    async pull(controller) {
      const next = await reader.read();
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
    cancel: (reason) => reader.cancel(reason),
  };
  const abortable = new ReadableStream(source, { highWaterMark: 0 });
  signal.addEventListener("abort", abort);
  if (signal.aborted) abort();
  try {
    await enginesPipeTo.call(abortable, sink, options);
  } finally {
    signal.removeEventListener("abort", abort);
    reader.releaseLock();
  }
}

function pipeThrough(this: ReadableStream, pair: ReadableWritablePair, options?: StreamPipeOptions) {
  if (!options?.signal) return enginesPipeThrough.call(this, pair, options);
  this.pipeTo(pair.writable, options).catch(() => {});
  return pair.readable;
}

Object.assign(ReadableStream, { from });
Object.assign(ReadableStream.prototype, { pipeThrough, pipeTo, values, [Symbol.asyncIterator]: values });

/** A transform whose function gets each chunk and then none, and whose empty results are left out. */
class Converter<In, Out extends { length: number }> {
  readonly readable: ReadableStream<Out>;
  readonly writable: WritableStream<In>;

  constructor(convert: (chunk: In | undefined, isLast: boolean) => Out) {
    function step(chunk: In | undefined, isLast: boolean, controller: TransformStreamDefaultController<Out>): void {
      const part = convert(chunk, isLast);
      if (part.length) controller.enqueue(part);
    }
    ({ readable: this.readable, writable: this.writable } = new TransformStream<In, Out>({
      transform: (chunk, controller) => step(chunk, false, controller),
      flush: (controller) => step(undefined, true, controller),
    }));
  }
}

export class TextDecoderStream extends Converter<BufferSource, string> {
  constructor(label?: string, options?: TextDecoderOptions) {
    const decoder = new TextDecoder(label, options);
    super((chunk, isLast) => decoder.decode(chunk, { stream: !isLast }));
  }
}

export class TextEncoderStream extends Converter<string, Uint8Array> {
  constructor() {
    let held = "";
    super((chunk, isLast) => {
      const text = isLast ? held : held + chunk;
      // The other half of a surrogate pair may be in the next chunk.
      held = !isLast && /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : "";
      return new TextEncoder().encode(text.slice(0, text.length - held.length));
    });
  }
}
