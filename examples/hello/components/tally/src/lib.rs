use std::cmp::Reverse;
use std::collections::BTreeMap;

use cotillion_sdk::{Callable, Component, Components, Context, Result, bail};

struct Tally {
    shortest: usize,
    counts: BTreeMap<String, u64>,
}

impl Component for Tally {
    fn start(_: Components, context: Context) -> Result<Self> {
        Ok(Tally { shortest: context.config_or("shortest", 1)?, counts: BTreeMap::new() })
    }

    fn stop(&mut self) -> Result<()> {
        println!("counted {} different words", self.counts.len());
        Ok(())
    }
}

impl Callable for Tally {
    fn call(&mut self, operation: &str, payload: Vec<u8>) -> Result<Vec<u8>> {
        let text = String::from_utf8(payload)?;
        match operation {
            "add" => {
                let words = text.split(|c: char| !c.is_alphabetic());
                for word in words.filter(|word| word.chars().count() >= self.shortest) {
                    *self.counts.entry(word.to_lowercase()).or_default() += 1;
                }
                Ok(Vec::new())
            }
            "top" => {
                let mut ranked: Vec<_> = self.counts.iter().collect();
                ranked.sort_by_key(|&(_, count)| Reverse(count));
                let top = ranked.iter().take(text.parse()?).map(|(word, count)| format!("{word} {count}"));
                Ok(top.collect::<Vec<_>>().join(", ").into())
            }
            _ => bail!("there is no operation {operation}: choose add or top"),
        }
    }
}

cotillion_sdk::component!(Tally: Callable);
