// What must be so in the full engine before any package is loaded.

import { call } from "./loop.ts";

// core-js provides these only where the engine has none.
for (const name of ["URL", "URLSearchParams"]) Reflect.deleteProperty(globalThis, name);

// The engine's generator asks the host for its seed, which fails the build if code at the top level uses it.
const enginesOwn = Math.random;
let state = 1;
Math.random = () => {
  if (call) return enginesOwn();
  state = (state * 48_271) % 0x7fff_ffff;
  return state / 0x7fff_ffff;
};
