//! Noticing a key of `config` that is a misspelling of one that the guest asks for.

use std::collections::BTreeSet;

use crate::instance::Definition;

/// A guest chooses what it asks for, so only so much of that is kept and compared.
const MOST_KEYS: usize = 256;
const LONGEST_KEY: usize = 128;

/// What one instance has asked for.
#[derive(Default)]
pub(crate) struct ConfigReads {
    asked: BTreeSet<String>,
    /// Until then, a key that looks unused may be the next that it reads.
    has_started: bool,
}

impl ConfigReads {
    pub(super) fn note(&mut self, key: &str, definition: &Definition) {
        let is_new = key.len() <= LONGEST_KEY && self.asked.len() < MOST_KEYS && self.asked.insert(key.to_owned());
        if is_new && self.has_started {
            self.report(key, definition);
        }
    }

    pub fn end_start(&mut self, definition: &Definition) {
        self.has_started = true;
        self.asked.iter().for_each(|key| self.report(key, definition));
    }

    fn report(&self, asked: &str, definition: &Definition) {
        let config = &definition.settings().config;
        let unread = config.keys().filter(|key| !self.asked.contains(*key) && key.len() <= LONGEST_KEY);
        if !config.contains_key(asked)
            && let Some(key) = unread.take(MOST_KEYS).find(|key| is_alike(key, asked))
        {
            definition.log.warn(&format!("has not read `config.{key}`, but asked for `{asked}`; is it misspelt?"));
        }
    }
}

fn is_alike(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|key| key.to_lowercase().replace(['-', '_'], ""));
    strsim::osa_distance(&one, &other) <= (other.len() / 3).clamp(1, 3)
}
