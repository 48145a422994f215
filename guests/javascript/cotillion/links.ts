// Stands between the application and the bindings, so that a mistake is an exception and never a trap.

import { fail } from "cotillion:call/outcome@0.1.0";
import { describe, isError, show } from "./errors.ts";
import { beginCall, engine, turns } from "./loop.ts";
import { type Any, exported, lift, lower, type Members, placeholder, release, type Type } from "./values.ts";

/** As tools/world.js writes these. A constructor has no name. */
interface Signature {
  name: string;
  resource?: string;
  isStatic: boolean;
  params: Members;
  result: Type;
}

interface Interface {
  id: string;
  name: string;
  functions: Signature[];
}

/** The host logs the errors of these itself. */
const REPORTED = /^cotillion:lifecycle\/(lifecycle|worker|hooks)@/;

const canFail = (result: Type) => result?.[0] === "result";

function lowerAll(members: Members, values: unknown[], prefix: string): unknown[] {
  const given: object[] = [];
  const lowered = members.map(([name, type], at) => lower(type, values[at], prefix + name, given));
  given.forEach(release);
  return lowered;
}

/** Returns what the application sees of an imported interface. */
export function checkImport({ id, functions }: Interface, raw: Any): Any {
  const checked = { ...raw };
  for (const { name, resource, isStatic, params, result } of functions) {
    const [own, prefix] = [`${id}#${resource}`, `${[resource, name].filter(Boolean).join(".")}: `];
    const owner = !resource ? checked : isStatic ? raw[resource] : raw[resource]?.prototype;
    const original = name ? owner?.[name] : resource && raw[resource];
    // One that is `@unstable` has no binding.
    if (!original) continue;

    function invoke(this: unknown, ...args: unknown[]): unknown {
      if (resource && name && !isStatic) lower(["borrow", own], this, `${prefix}this`, []);
      const lowered = lowerAll(params, args, prefix);
      try {
        const value = name ? original.apply(isStatic ? owner : this, lowered) : new original(...lowered);
        return lift(canFail(result) ? result[1] : result, value);
      } catch (error) {
        if (!canFail(result) || !("payload" in (error as object))) throw error;
        const payload = lift(result[2], (error as Any).payload);
        throw Object.assign(new Error(typeof payload === "string" ? payload : prefix + show(payload)), { payload });
      }
    }

    if (name) owner[name] = invoke;
    else if (resource) checked[resource] = new Proxy(original, { construct: (_, args) => invoke(...args) as object });
    // A static function that takes its own resource first is a method too: `transaction.commit()`.
    if (isStatic && params[0]?.[1][1] === own) {
      owner.prototype[name] = function (...args: unknown[]) {
        return invoke(this, ...args);
      };
    }
  }
  return checked;
}

/** Returns the component's exports: the application's, each of which now ends with a value that its type allows. */
export function guardExports(interfaces: Interface[], functions: Signature[], app: Any): Any {
  const guardAll = ({ id, name: own, functions }: Interface, implementation: Any) => {
    const guarded: Any = {};
    for (const signature of functions) {
      const { name, resource, isStatic } = signature;
      const owner = resource ? implementation?.[resource] : implementation;
      const holder = resource && name && !isStatic ? owner?.prototype : owner;
      const original = name ? holder?.[name] : owner;
      if (typeof original !== "function") {
        throw new Error(
          `the application must export the function \`${[own, resource, name].filter(Boolean).join(".")}\``,
        );
      }
      const call = guard(signature, id, name ? original : (...args: unknown[]) => new original(...args));
      if (!resource) guarded[name] = call.bind(implementation);
      else if (name) holder[name] = call;
      if (resource)
        guarded[resource] = name
          ? (guarded[resource] ?? owner)
          : new Proxy(owner, { construct: (_, args) => call(...args) });
    }
    return guarded;
  };
  const missing = [...interfaces, ...functions].filter(({ name }) => !app[name]).map(({ name }) => `\`${name}\``);
  if (missing.length) throw new Error(`to fit wit/world.wit, the application must export ${missing.join(", ")}`);
  const guarded = guardAll({ id: "", name: "", functions }, app);
  for (const it of interfaces) {
    exported[it.name] = app[it.name];
    guarded[it.name] = guardAll(it, app[it.name]);
  }
  return guarded;
}

let isInCall = false;

function guard({ name, params, result }: Signature, id: string, run: (...args: unknown[]) => Any) {
  const answer = (type: Type, value: unknown, what: string) => lowerAll([[what, type]], [value], `${name}: `)[0];
  // The full engine would take a value that has a `tag` for the result itself.
  const ok = (val: unknown) => (canFail(result) && !engine.isLight ? { tag: "ok", val } : val);
  const err = (payload: unknown) => {
    throw Object.assign(new Error(), { payload });
  };

  function failure(error: Any): unknown {
    const thrown = isError(error) && "payload" in error ? error.payload : error;
    let text = describe(error);
    if (canFail(result) && !isError(thrown) && (result[2] || thrown === undefined)) {
      const outcome = attempt(() => answer(result[2], thrown, "the error"));
      if ("value" in outcome) return err(outcome.value);
      text += `\n${outcome.error.message}`;
    }
    if (!REPORTED.test(id)) console.error(text);
    if (canFail(result) && (result[2] ?? "string") === "string") return err(text.toWellFormed());
    fail(text.split("\n")[0].toWellFormed());
    const value: Any = answer(result, placeholder(result), "the result");
    return canFail(result) ? err(value.val) : value;
  }

  return function (this: unknown, ...args: unknown[]): Any {
    // The application may call its own exports, and then wants their exceptions.
    if (isInCall) return run.apply(this, args);
    isInCall = true;
    beginCall();
    let outcome: Outcome | undefined = attempt(() =>
      run.apply(
        this,
        params.map(([, type], at) => lift(type, args[at])),
      ),
    );
    if (name && "value" in outcome && typeof outcome.value?.then === "function") {
      const promise: Promise<unknown> = outcome.value;
      outcome = undefined;
      promise.then(
        (value) => (outcome = { value }),
        (error) => (outcome = { error }),
      );
    }
    function finish(): unknown {
      isInCall = false;
      const own = outcome ?? { error: new Error(`${name} waits for a promise that nothing will settle`) };
      const checked =
        "value" in own ? attempt(() => answer(canFail(result) ? result[1] : result, own.value, "the result")) : own;
      return "value" in checked ? ok(checked.value) : failure(checked.error);
    }
    return name
      ? engine.drive(
          turns(() => outcome !== undefined, /^wasi:(http|cli)\//.test(id)),
          finish,
        )
      : finish();
  };
}

type Outcome = { value: Any } | { error: Any };

function attempt(run: () => unknown): Outcome {
  try {
    return { value: run() };
  } catch (error) {
    return { error };
  }
}
