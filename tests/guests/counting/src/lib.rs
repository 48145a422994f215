use acme::shop::counters::Counter;

cotillion_sdk::generate!(
    path: ["../../../wit/logging", "../../languages/wit"],
    inline: "package test:counting; world counting { import acme:shop/counters@1.2.0; export count: func() -> string; }",
    world: "test:counting/counting",
);

struct User;

impl Guest for User {
    fn count() -> String {
        let counter = Counter::new(5);
        format!("{:?}", [2, -10, 10].map(|amount| counter.add(amount)))
    }
}

export!(User);
