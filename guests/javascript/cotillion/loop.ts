// The event loop of both engines. It runs only during a call.

import { now as nanoseconds, subscribeDuration } from "wasi:clocks/monotonic-clock@0.2.10";
import { type Pollable, poll } from "wasi:io/poll@0.2.10";

/** After a response: how long the call stays for the requests that it has left running, and for which timers. */
const LINGER_MS = 1000;
const SOON_MS = 100;

interface Timer {
  due: number;
  run(): void;
  /** The call that stays for it, if any. */
  call?: number;
}

/** The number of the call in progress or last made. It is 0 during the build, when no import can be used. */
export let call = 0;
/** Each runs at the end of every call. */
export const afterCall: (() => void)[] = [];

const waits = new Map<Pollable, { wake(): void; call: number }>();
/** In the order in which they fall due. Until the first call, `due` counts from that. */
const timers: Timer[] = [];
export const now = () => (call ? Number(nanoseconds()) / 1e6 : 0);

/** How many timers are due by this time. */
function place(due: number): number {
  let [low, high] = [0, timers.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (timers[middle].due <= due) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Returns a function that cancels it. No call stays for a timer that `isBackground`. */
export function after(milliseconds: number, run: () => void, isBackground = false): () => void {
  const timer = { due: now() + milliseconds, run, call: isBackground ? undefined : call };
  timers.splice(place(timer.due), 0, timer);
  return () => {
    const at = timers.lastIndexOf(timer, place(timer.due));
    if (at >= 0) timers.splice(at, 1);
  };
}

/** Takes the pollable. Returns a function that gives up the wait. */
export function whenReady(pollable: Pollable, run: () => void): () => void {
  const cancel = () => waits.delete(pollable) && pollable[Symbol.dispose]();
  function wake() {
    cancel();
    run();
  }
  waits.set(pollable, { wake, call });
  return cancel;
}

/** Waits until something is ready or `limit` has come, and runs it. Returns false if that would be for ever. */
function turn(limit: number): boolean {
  const [until, pollables] = [Math.min(limit, timers[0]?.due ?? Infinity), [...waits.keys()]];
  if (until === Infinity && !pollables.length) return false;
  const left = Math.max(0, until - now());
  if (pollables.length || left) {
    const timeout = left === Infinity ? [] : [subscribeDuration(BigInt(Math.ceil(left * 1e6)))];
    const ready = poll([...pollables, ...timeout]);
    timeout[0]?.[Symbol.dispose]();
    for (const at of ready) waits.get(pollables[at])?.wake();
  }
  if (timers[0]?.due <= now()) timers.shift()?.run();
  return true;
}

export function beginCall(): void {
  if (call++) return;
  const start = now();
  for (const timer of timers) timer.due += start;
}

/**
 * Runs the loop until the call has its answer or never will. It yields whenever promises should run.
 * A call that `lingers` has sent its answer already.
 */
export function* turns(isAnswered: () => boolean, lingers: boolean): Generator<void> {
  do yield;
  while (!isAnswered() && turn(Infinity));
  const end = now() + LINGER_MS;
  const isOwn = (it: { call?: number }) => it.call === call;
  const isBusy = () => [...waits.values(), ...timers.slice(0, place(now() + SOON_MS))].some(isOwn);
  while (lingers && now() < end && isBusy() && turn(end)) yield;
  // What earlier calls left must get its turn even if no call ever waits.
  const last = now();
  for (let isFirst = true; (isFirst && waits.size) || timers[0]?.due <= last; isFirst = false) {
    turn(last);
    yield;
  }
  for (const run of afterCall) run();
}

/** How an engine runs the loop, and then `finish`. The full one can only promise to. */
export const engine = {
  isLight: false,
  drive: (_turns: Generator<void>, _finish: () => unknown): unknown => undefined,
};
