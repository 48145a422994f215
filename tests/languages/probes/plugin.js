// Makes every mistake at a link. probes/plugin.py makes the same ones.

import { reserve } from "acme:shop/prices@1.2.0";

let calls = 0;

export const hook = {
  async discount({ id }) {
    await new Promise((resolve) => setTimeout(resolve, 1));
    if (id === 1n) throw new RangeError("no luck");
    return (await Array.fromAsync([Promise.resolve(id)]))[0];
  },
  quoteFor(_, coupon) {
    throw coupon ? { tag: "unknown-item", val: coupon } : { tag: "limit", val: -1 };
  },
  split: (data, weights) => [[...weights].map((it) => it / 2), new TextDecoder().decode(data)],
  find: ([[sku, price]], count) => ({ sku, count, price }),
  notify() {
    calls += 1;
    const url = new URL("/a?b=1", "http://bücher.example");
    console.log(
      "%s globals",
      "small",
      structuredClone({ url: url.href }),
      new TextEncoder().encode("é").length,
      btoa("a"),
    );
    console.log(`random ${Math.random()} ${crypto.randomUUID()}`);
  },
  check: () => new Function("return new Response()")(),
};

export function version(verbose) {
  const [line, closed] = [{ sku: "tea", count: 1, price: 2n }, { tag: "closed" }];
  const errors = [
    [line, -1, closed],
    [{ sku: "tea", cuont: 1, price: 2n }, 1, closed],
    [line, 1, 1],
  ].map((values) => {
    try {
      return reserve(...values);
    } catch (error) {
      return error.message;
    }
  });
  return verbose ? errors.join(" / ") : `${calls} calls`;
}

class Counter {
  constructor(start) {
    this.value = start;
  }

  add(amount) {
    this.value += amount;
    return this.value;
  }
}

export const counters = { Counter };
