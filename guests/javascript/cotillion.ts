// Write a cotillion-host component as a few plain functions.
//
// `component` turns them into the exports of `cotillion:lifecycle`. `Components`, `Context` and
// `Handle` are the generated bindings, unwrapped.

import type { Components, Context, Handle, HookKind } from "cotillion:lifecycle/types@0.1.0";

export type { Components, Context, Handle };

export type Awaitable<T> = T | Promise<T>;

/** A check or a hook. It fails by throwing, and may return a detail for the report. */
export interface Hook<State> {
  kind: HookKind;
  timeoutMs?: number;
  /** For checks: whether a failure changes the verdict. True by default. */
  critical?: boolean;
  /** For drain and shutdown hooks: the lowest runs first. */
  order?: number;
  /** `reason` says why a drain or shutdown began. */
  run(state: State, reason?: string): Awaitable<string | undefined> | Awaitable<void>;
}

/** What a component does. Any of the functions may be `async`. */
export interface Definition<State> {
  /** Acquires what the component needs, and returns its state. */
  start(components: Components, context: Context): Awaitable<State>;
  /** Releases it. Earlier components are still running. */
  stop?(state: State): Awaitable<void>;
  /** Whether the host may cut `start` short. */
  abortable?: boolean;
  /** The text that later components read with `Handle.value`. */
  value?(state: State): string;
  /** Answers to `Handle.call`, by name. A string is sent as UTF-8. */
  operations?: Record<string, (state: State, payload: Uint8Array) => Awaitable<Uint8Array | string>>;
  /** Does one unit of background work. Returns the milliseconds until the next, or "done". */
  work?(state: State): Awaitable<number | "done">;
  /** Checks and hooks, by name. */
  hooks?: Record<string, Hook<State>>;
}

/** Returns the four exports of the `service` world, which app.js must export under the same names. */
export function component<State>(definition: Definition<State>) {
  const operations = new Map(Object.entries(definition.operations ?? {}));
  const hooks = new Map(Object.entries(definition.hooks ?? {}));
  let state: State;

  return {
    /** What `start` returned, for exports of your own. */
    state: () => state,

    lifecycle: {
      async start(components: Components, context: Context) {
        for (const [name, { kind, timeoutMs, critical, order }] of hooks) {
          context.register({ kind, name, timeoutMs, critical, order });
        }
        state = await definition.start(components, context);
        return definition.value?.(state);
      },
      stop: () => definition.stop?.(state),
      abortable: () => definition.abortable ?? false,
    },

    callable: {
      async call(name: string, payload: Uint8Array) {
        const operation = operations.get(name);
        if (!operation) {
          const known = [...operations.keys()].join(", ") || "none";
          throw `there is no operation ${name}; this component has: ${known}`;
        }
        const answer = await operation(state, payload);
        if (typeof answer === "string") return bytes(answer);
        if (answer instanceof Uint8Array) return answer;
        throw wrongType(name, "a string or a Uint8Array", answer);
      },
    },

    worker: {
      async work() {
        const pause = definition.work ? await definition.work(state) : "done";
        if (pause === "done") return { tag: "done" } as const;
        if (typeof pause !== "number" || Number.isNaN(pause)) {
          throw wrongType("work", 'milliseconds or "done"', pause);
        }
        if (pause <= 0) return { tag: "now" } as const;
        return { tag: "after-ms", val: Math.min(Math.ceil(pause), 2 ** 32 - 1) } as const;
      },
    },

    hooks: {
      run(_kind: HookKind, name: string, reason: string | undefined) {
        const hook = hooks.get(name);
        if (!hook) throw `there is no hook ${name}: add it to \`hooks\``;
        return hook.run(state, reason);
      },
    },
  };
}

/** Marks an export that may throw. An exception in any export is that call's error. */
export const fallible = <F extends (...args: never[]) => unknown>(run: F): F => run;

/** The handle of an earlier component. Take it once, in `start`: a handle is freed only late. */
export function require(components: Components, name: string): Handle {
  const handle = components.get(name);
  if (handle) return handle;
  throw new Error(
    `this component cannot see ${name}: in system.toml, put [components.${name}] before it and add "${name}" to its \`uses\``,
  );
}

/** A payload as text. */
export const text = (payload: Uint8Array): string => new TextDecoder().decode(payload);

/** Text as a payload. */
export const bytes = (value: string): Uint8Array => new TextEncoder().encode(value);

/** It names the application's function, which a later check would not know. */
export function wrongType(source: string, expected: string, value: unknown): TypeError {
  return new TypeError(`${source} must return ${expected}, not ${typeof value}`);
}
