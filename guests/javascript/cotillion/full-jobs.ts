// The full engine runs promise jobs itself, and has run them all by the time that one of its own timers fires.

import { engine } from "./loop.ts";

const enginesOwn = globalThis.setTimeout;

engine.drive = async (turns, finish) => {
  for (const _ of turns) await new Promise((resolve) => enginesOwn(resolve));
  return finish();
};
