import { component } from "./cotillion.ts";

interface Clock {
  intervalMs: number;
  ticks: number;
}

export const { lifecycle, callable, worker, hooks } = component<Clock>({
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
