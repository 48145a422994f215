// Sets up the light engine, QuickJS, which has the language and little else.

import "./light-jobs.ts";
import "core-js/stable/promise/index.js";
import { getRandomBytes } from "wasi:random/random@0.2.10";
import { USE_FULL_ENGINE } from "./engines.js";
import { call } from "./loop.ts";

function randomBytes(count: number): Uint8Array {
  if (!call) throw new Error("code at the top level runs during the build, so every instance would share this secret");
  return getRandomBytes(BigInt(count));
}

const crypto = {
  getRandomValues<T extends ArrayBufferView>(array: T): T {
    new Uint8Array(array.buffer, array.byteOffset, array.byteLength).set(randomBytes(array.byteLength));
    return array;
  },
  randomUUID(): string {
    const bytes = randomBytes(16);
    [bytes[6], bytes[8]] = [(bytes[6] & 0x0f) | 0x40, (bytes[8] & 0x3f) | 0x80];
    return bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  },
  get subtle(): never {
    throw new ReferenceError(`crypto.subtle is not defined; ${USE_FULL_ENGINE}`);
  },
};

Object.assign(globalThis, { self: globalThis, crypto });

// The engine's generator is seeded during the build, so every instance would give the same numbers.
const [builtIn, words] = [Math.random, new Uint32Array(128)];
let unused = 0;
Math.random = () => {
  if (!call) return builtIn();
  unused ||= crypto.getRandomValues(words).length;
  return ((words[--unused] >>> 5) * 2 ** 26 + (words[--unused] >>> 6)) / 2 ** 53;
};
