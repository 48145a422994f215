mod counters;
mod errors;
mod values;

cotillion_sdk::generate!(path: ["../../../wit", "wit"], world: "test:wide/provider");

struct Provider;

export!(Provider);
