// Every third one is free.

import { price } from "example:shop/prices@1.0.0";

export const discount = {
  /** @param {{ item: string, quantity: number }} order */
  amount({ item, quantity }) {
    const free = Math.floor(quantity / 3);
    console.log(`${free} free`);
    return free * (price(item) ?? 0);
  },
};
