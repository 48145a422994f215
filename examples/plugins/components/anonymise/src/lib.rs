use std::collections::HashMap;

use cotillion_sdk::{Component, Components, Context, Result};
use example::pipeline::stage::{self as next, Download};

cotillion_sdk::generate!(path: "../../wit", world: "plugin");

#[derive(Default)]
struct Anonymise {
    numbers: HashMap<String, usize>,
}

impl Anonymise {
    fn number(&mut self, user: String) -> usize {
        let unused = self.numbers.len() + 1;
        *self.numbers.entry(user).or_insert(unused)
    }
}

impl Component for Anonymise {
    fn start(_: Components, _: Context) -> Result<Self> {
        Ok(Self::default())
    }
}

impl exports::example::pipeline::stage::Guest for Anonymise {
    fn push(download: Download) -> Result<(), String> {
        let number = Self::with(|state| state.number(download.user));
        next::push(&Download { user: format!("user {number}"), ..download })
    }
}

cotillion_sdk::component!(Anonymise);
export!(Anonymise);
