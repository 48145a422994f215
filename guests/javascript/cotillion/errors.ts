// Values and exceptions as text.

import { inspect } from "loupe";
import { FULL_ENGINE_GLOBALS, USE_FULL_ENGINE } from "./engines.js";

/** `instanceof` would miss one from the full engine's bindings, which have a realm of their own. */
export const isError = (value: unknown): value is Error =>
  value instanceof Error || Object.prototype.toString.call(value) === "[object Error]";

/** The exception on the first line, for logs that show no more, and then its stack. */
export function describe(error: unknown, depth = 0): string {
  if (!isError(error)) return show(error);
  const lacks = (name: string) => error instanceof ReferenceError && error.message === `${name} is not defined`;
  const help = FULL_ENGINE_GLOBALS.some(lacks) ? `; ${USE_FULL_ENGINE}` : "";
  const cause = error.cause !== undefined && depth < 5 ? `\nCaused by ${describe(error.cause, depth + 1)}` : "";
  const stack = (error.stack ?? "").split("\n", 30).join("\n");
  return `${error.name}: ${error.message}${help}\n${stack}`.trimEnd() + cause;
}

/** A string as it is, and anything else as a literal. */
export const show = (value: unknown): string => (typeof value === "string" ? value : inspect(value, { depth: 4 }));

export const brief = (value: unknown): string => inspect(value, { depth: 1, truncate: 60 });
