import { component, text } from "./cotillion.ts";

interface Counter {
  total: bigint;
}

export const { lifecycle, callable, worker, hooks } = component<Counter>({
  start(_components, context) {
    const total = BigInt(context.config("from") ?? 0);
    console.log(`counting from ${total}`);
    return { total };
  },

  operations: {
    add(counter, payload) {
      counter.total += BigInt(text(payload));
      return `${counter.total}`;
    },
  },

  stop(counter) {
    console.log(`counted to ${counter.total}`);
  },
});
