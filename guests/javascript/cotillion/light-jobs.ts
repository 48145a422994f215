// QuickJS runs no promise job during a call, so the light engine has a queue of its own, and core-js's promises on that.

import { reportingErrors } from "./globals.ts";
import { call, engine } from "./loop.ts";

const jobs: (() => void)[] = [];
const enginesOwn = globalThis.queueMicrotask;

function runJobs(): void {
  while (jobs.length) jobs.splice(0).forEach(reportingErrors);
}

globalThis.queueMicrotask = (job) => {
  if (jobs.push(job) === 1 && !call) enginesOwn(runJobs);
};
Reflect.deleteProperty(globalThis, "Promise");
Reflect.deleteProperty(Array, "fromAsync");

engine.isLight = true;
engine.drive = (turns, finish) => {
  for (const _ of turns) runJobs();
  return finish();
};
