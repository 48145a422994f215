import { component } from "./cotillion.ts";

export const { lifecycle, callable, worker, hooks } = component({
  start(_components, context) {
    return { intervalMs: Number(context.config("interval-ms") ?? 1000), ticks: 0 };
  },

  work(clock) {
    clock.ticks += 1;
    console.log(`tick ${clock.ticks}`);
    return clock.intervalMs;
  },

  stop(clock) {
    console.log(`stopped after ${clock.ticks} ticks`);
  },
});
