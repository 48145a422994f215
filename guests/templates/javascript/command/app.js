// Runs once, to its end, before the components after it start. An exception fails the start.
export const run = {
  async run() {
    console.log("ran");
  },
};
