// Checks values against WIT types. Left alone, one engine would turn a wrong value into another, and the other trap.

import { brief } from "./errors.ts";
import { engine } from "./loop.ts";

// biome-ignore lint/suspicious/noExplicitAny: Only the WIT knows, at run time.
export type Any = any;
/** As tools/world.js writes it. */
export type Type = Any;
export type Members = [string, Type][];

const ARRAYS: Record<string, Any> = {
  ...{ u8: Uint8Array, u16: Uint16Array, u32: Uint32Array, u64: BigUint64Array, f32: Float32Array },
  ...{ s8: Int8Array, s16: Int16Array, s32: Int32Array, s64: BigInt64Array, f64: Float64Array },
};

/** The type of each resource that the application holds. */
const held = new WeakMap<object, string>();
/** What the application exports, by interface. */
export const exported: Record<string, Any> = {};

/** An option of an option needs tags, since `undefined` could mean either. */
const isBare = (type: Type): boolean => type?.[0] === "option" && !isBare(type[1]);
const casesOf = ([kind, first, second]: Type): Members =>
  kind === "variant"
    ? first
    : Object.entries(kind === "result" ? { ok: first, err: second } : { none: null, some: first });

/** Returns a value in the very form that the engine takes. The resources that it gives away are added to `given`. */
export function lower(type: Type, value: Any, place: string, given: object[]): unknown {
  const expect = (holds: unknown, expected: string, Kind = TypeError) => {
    if (!holds) throw new Kind(`${place} must be ${expected}, not ${brief(value)}`);
    return value;
  };
  const isObject = typeof value === "object" && value !== null;
  const [kind, part] = typeof type === "string" ? [type] : (type ?? []);
  switch (kind) {
    case undefined:
      return undefined;
    case "bool":
      return expect(typeof value === "boolean", "a boolean");
    case "f32":
    case "f64":
      return expect(typeof value === "number", "a number");
    case "string":
      return expect(typeof value === "string", "a string").toWellFormed();
    case "char":
      return expect(typeof value === "string" && [...value].length === 1 && value.isWellFormed(), "one character");
    case "list": {
      if (part === "u8" && value instanceof Uint8Array) return value;
      expect(
        Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value),
        ARRAYS[part]?.name.replace(/^/, "an array or a ") ?? "an array",
      );
      const items = Array.from(value, (it, at) => lower(part, it, `${place}[${at}]`, given));
      return ARRAYS[part] && (part === "u8" || !engine.isLight) ? ARRAYS[part].from(items) : items;
    }
    case "tuple":
      expect(Array.isArray(value) && value.length === type.length - 1, `an array of ${type.length - 1}`);
      return type.slice(1).map((it: Type, at: number) => lower(it, value[at], `${place}[${at}]`, given));
    case "enum":
      return expect(
        part.some(([name]: string[]) => name === value),
        `one of ${names(part)}`,
      );
    case "flags":
    case "record": {
      const [members, plain] = [part as Members, (key: string) => key.replace(/[-_]/g, "").toLowerCase()];
      const isMeant = (key: string) =>
        kind === "flags" || members.some(([it]) => plain(it) === plain(key) && !(it in value));
      const stray = Object.keys(expect(isObject, "an object")).find(
        (key) => !members.some(([it]) => it === key) && isMeant(key),
      );
      if (stray) throw new TypeError(`${place} has \`${stray}\`, which is not one of ${names(members)}`);
      const member = (key: string, it: Type) =>
        lower(it ?? "bool", it ? value[key] : (value[key] ?? false), `${place}.${key}`, given);
      return Object.fromEntries(members.map(([key, it]) => [key, member(key, it)]));
    }
    case "option":
    case "result":
    case "variant": {
      if (isBare(type)) return value === undefined || value === null ? undefined : lower(part, value, place, given);
      const found = casesOf(type).find(([tag]) => tag === value?.tag);
      if (!found) return expect(false, `{ tag, val }, with one of the tags ${names(casesOf(type))}`);
      return { tag: found[0], val: lower(found[1], value.val, `${place}.val`, given) };
    }
    case "own":
    case "borrow": {
      const [name, its] = [part.split("#")[1], held.get(value)];
      if (its === "" || given.includes(value))
        throw new TypeError(`${place} is a ${name} that has been closed or given away`);
      if (kind === "own") given.push(value);
      return expect(its === part, `a ${name}`);
    }
    case "object":
      return expect(value instanceof exported[part][type[2]], `a ${type[2]}`);
  }
  if (!ARRAYS[kind]) return value;
  const [bits, isSigned] = [Number(kind.slice(1)), kind[0] === "s"];
  const whole = BigInt(expect(typeof value === "bigint" || Number.isSafeInteger(value), `a whole number (${kind})`));
  expect(whole === (isSigned ? BigInt.asIntN : BigInt.asUintN)(bits, whole), `in the range of ${kind}`, RangeError);
  return bits === 64 ? whole : Number(whole);
}

const names = (members: Members) => members.map(([name]) => `"${name}"`).join(", ");

export function release(resource: object): void {
  held.set(resource, "");
}

/** Returns a value from either engine in the form that the generated types describe.
 * It is a copy, since the full engine makes its values in another realm, where `instanceof` does not know them. */
export function lift(type: Type, value: Any): unknown {
  if (!Array.isArray(type)) return type ? value : undefined;
  const [kind, part] = type;
  if (kind === "list" && ARRAYS[part]) return value instanceof ARRAYS[part] ? value : new ARRAYS[part](value);
  if (kind === "list") return Array.from(value, (it) => lift(part, it));
  if (kind === "tuple") return Array.from(value, (it, at) => lift(type[at + 1], it));
  if (isBare(type)) return value === null || value === undefined ? undefined : lift(part, value);
  if (kind === "record" || kind === "flags") {
    return Object.fromEntries((part as Members).map(([key, it]) => [key, lift(it ?? "bool", value[key])]));
  }
  if (kind === "option" || kind === "result" || kind === "variant") {
    const [tag, payload] = casesOf(type).find(([tag]) => tag === (value?.tag ?? "none")) ?? [];
    return payload ? { tag, val: lift(payload, value.val) } : { tag };
  }
  if (kind === "own" || kind === "borrow") {
    const dispose = value[Symbol.dispose];
    function disposeOnce() {
      if (held.get(value) && kind === "own") dispose.call(value);
      release(value);
    }
    held.set(Object.defineProperty(value, Symbol.dispose, { value: disposeOnce, writable: true }), part);
  }
  return value;
}

/** Any value of the type. For another component's resource there is none, and `lower` then refuses it. */
export function placeholder(type: Type): unknown {
  if (typeof type === "string") return type === "bool" ? false : ARRAYS[type] ? 0 : "?";
  const [kind, part] = type ?? [];
  if (kind === "list") return [];
  if (kind === "tuple") return type.slice(1).map(placeholder);
  if (kind === "enum") return part[0][0];
  if (kind === "object") return Object.create(exported[part][type[2]].prototype);
  if (kind === "record" || kind === "flags") {
    return Object.fromEntries((part as Members).map(([key, it]) => [key, placeholder(it)]));
  }
  if (isBare(type) || !["option", "result", "variant"].includes(kind)) return undefined;
  const [tag, payload] = casesOf(type)[Number(kind === "result")];
  return { tag, val: placeholder(payload) };
}
