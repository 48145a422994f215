// The globals that both engines get: `console`, timers, `performance`, and no wrong answer about a locale.

import { type Level, log } from "wasi:logging/logging@0.1.0-draft";
import { describe, isError, show } from "./errors.ts";
import { after, call, now } from "./loop.ts";

const buildConsole: Console | undefined = globalThis.console;

function write(level: Level, ...values: unknown[]): void {
  const text = (value: unknown) => (isError(value) ? describe(value) : show(value));
  const [first = "", ...rest] = values;
  const fill = (mark: string) => (rest.length ? (mark === "%c" && rest.shift() ? "" : text(rest.shift())) : mark);
  const start = typeof first === "string" ? first.replace(/%[sdifjoOc]/g, fill) : text(first);
  const message = [start, ...rest.map(text)].join(" ").toWellFormed();
  if (call) log(level, "", message);
  else buildConsole?.log(message);
}

const at = (level: Level) => write.bind(undefined, level);
const ignored = ["clear", "count", "countReset", "group", "groupCollapsed", "groupEnd", "time", "timeEnd", "timeLog"];
const console = {
  ...Object.fromEntries(ignored.map((name) => [name, () => {}])),
  ...{ debug: at("debug"), log: at("info"), info: at("info"), dir: at("info"), table: at("info") },
  ...{ trace: at("info"), warn: at("warn"), error: at("error") },
  assert: (holds: unknown, ...values: unknown[]) => void (holds || write("error", "Assertion failed", ...values)),
};

/** Runs what has no caller to throw to. */
export function reportingErrors(run: () => void): void {
  try {
    run();
  } catch (error) {
    console.error(error);
  }
}

const cancels = new Map<unknown, () => void>();
let lastId = 0;

function schedule(repeats: boolean, run: (...args: unknown[]) => void, delay?: number, ...args: unknown[]): number {
  const id = ++lastId;
  const set = () => cancels.set(id, after(Math.max(Number(delay) || 0, Number(repeats)), fire, repeats));
  function fire() {
    if (repeats) set();
    else cancels.delete(id);
    reportingErrors(() => run(...args));
  }
  set();
  return id;
}

function clear(id: unknown): void {
  cancels.get(id)?.();
  cancels.delete(id);
}

const [setTimeout, setInterval] = [false, true].map((repeats) => schedule.bind(undefined, repeats));
Object.assign(globalThis, { console, setTimeout, setInterval, clearTimeout: clear, clearInterval: clear });

// The engines' own origins date from the build.
const performance = Object.defineProperty({ now }, "timeOrigin", { get: () => Date.now() - now() });
Object.defineProperty(globalThis, "performance", { value: performance });

// With no `Intl`, both engines would ignore a locale and its options.
function refuse(name: string): never {
  throw new RangeError(`${name} needs Intl, which this engine lacks: format it yourself, or with a package`);
}

const define = (owner: object, name: string, value: unknown) => Object.defineProperty(owner, name, { value });
for (const { prototype } of [Number, BigInt, Date]) define(prototype, "toLocaleString", () => refuse("toLocaleString"));
for (const name of ["toLocaleDateString", "toLocaleTimeString"]) define(Date.prototype, name, () => refuse(name));
for (const name of ["toLocaleLowerCase", "toLocaleUpperCase"] as const) {
  const plain = String.prototype[name];
  define(String.prototype, name, function (this: string, locale = "en") {
    return /^(tr|az|lt|el)\b/.test(locale) ? refuse(`${name}("${locale}")`) : plain.call(this);
  });
}

/** Printable ASCII in the order of Unicode's default collation, without the capitals. */
const ORDER = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz";

define(String.prototype, "localeCompare", function (this: string, other: string, locale = "en", options?: object) {
  if (options || !/^en\b/.test(locale) || /[^ -~]/.test(this + other))
    refuse("localeCompare, beyond ASCII in English,");
  // Letters count before their case does, and a small letter comes before its capital.
  const [own, its] = [`${this}`, `${other}`].map((text) => {
    const ranks = [...text.toLowerCase()].map((it) => String.fromCharCode(1 + ORDER.indexOf(it)));
    return `${ranks.join("")}\0${text.replace(/[^A-Z]/g, "0").replace(/[A-Z]/g, "1")}`;
  });
  return own < its ? -1 : Number(own > its);
});
