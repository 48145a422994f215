//! Keeps secrets out of what the host writes.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexSet;
use parking_lot::RwLock;

const MASK: &str = "<redacted>";
/// Shorter values, such as `true` or a port, would be found in text that has nothing to do with them.
const MIN_CHARS: usize = 6;
/// How many values are kept that the latest manifest does not have.
const MAX_FORMER: usize = 1024;

/// The values that came from files and the environment, oldest first. A host has one such set, since any component
/// may be handed another's secret, and may keep it after a reload has changed it.
#[derive(Default)]
pub(crate) struct Secrets {
    values: RwLock<IndexSet<Box<str>>>,
    /// A plugin's own are kept apart, so that it cannot choose what is hidden in the logs of others.
    hosts: Option<Arc<Self>>,
}

impl Secrets {
    /// These, and the values of one member of a plugin set.
    pub fn with<'a>(self: &Arc<Self>, values: impl Iterator<Item = &'a str>) -> Arc<Self> {
        let own = Self { values: RwLock::default(), hosts: Some(self.clone()) };
        own.add(values);
        Arc::new(own)
    }

    fn each(&self, act: &mut impl FnMut(&str)) {
        self.values.read().iter().for_each(|value| act(value));
        self.hosts.iter().for_each(|hosts| hosts.each(act));
    }

    /// Adds those of one manifest.
    pub fn add<'a>(&self, values: impl Iterator<Item = &'a str>) {
        // Output is logged a line at a time, and a driver's error may quote a password without its URL.
        let lines = values.flat_map(str::lines).map(str::trim);
        let parts = lines.flat_map(|line| [Some(line), url_password(line)]).flatten();
        let new: IndexSet<Box<str>> = parts.filter(|part| part.chars().count() >= MIN_CHARS).map(Box::from).collect();
        let mut values = self.values.write();
        values.retain(|value| !new.contains(value));
        let excess = values.len().saturating_sub(MAX_FORMER);
        values.drain(..excess);
        values.extend(new);
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut spans = Vec::new();
        self.each(&mut |value| spans.extend(text.match_indices(value).map(|(start, _)| (start, start + value.len()))));
        if spans.is_empty() {
            return Cow::Borrowed(text);
        }
        spans.sort_unstable();
        let (mut redacted, mut done) = (String::new(), 0);
        for (start, end) in spans {
            if start >= done {
                redacted.push_str(&text[done..start]);
                redacted.push_str(MASK);
            }
            done = done.max(end);
        }
        Cow::Owned(redacted + &text[done..])
    }

    /// The first `most` bytes or so, redacted. It costs no more for a longer text.
    pub fn clip(&self, text: &str, most: usize) -> String {
        let (kept, rest) = text.split_at(self.cut(text.as_bytes(), most));
        self.redact(kept).into_owned() + if rest.is_empty() { "" } else { "…" }
    }

    /// How far beyond a cut [`Self::cut`] must be able to see.
    pub fn lookahead(&self) -> usize {
        let mut longest = 0;
        self.each(&mut |value| longest = value.len().max(longest));
        longest
    }

    /// A place near `at` that is inside neither a character nor a secret, whose halves would go unrecognised.
    pub fn cut(&self, bytes: &[u8], at: usize) -> usize {
        if bytes.len() <= at {
            return bytes.len();
        }
        let starts_character = |index: &usize| bytes[*index] & 0b1100_0000 != 0b1000_0000;
        let at = (at.saturating_sub(3)..=at).rev().find(starts_character).unwrap_or(at);
        let mut end = at;
        self.each(&mut |value| {
            let mut starts = (at + 1).saturating_sub(value.len())..at;
            let start = starts.rfind(|start| bytes[*start..].starts_with(value.as_bytes()));
            end = start.map_or(end, |start| end.max(start + value.len()));
        });
        end
    }
}

fn url_password(text: &str) -> Option<&str> {
    let (_scheme, rest) = text.split_once("://")?;
    let (user, _host) = rest.rsplit_once('@')?;
    Some(user.split_once(':')?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(values: &[&str]) -> Secrets {
        let secrets = Secrets::default();
        secrets.add(values.iter().copied());
        secrets
    }

    #[test]
    fn a_current_secret_outlasts_any_number_of_rotations_of_another() {
        let secrets = Secrets::default();
        (0..=2 * MAX_FORMER).for_each(|n| secrets.add(["constant", &format!("token-{n:04}")].into_iter()));
        assert_eq!(
            secrets.redact("constant token-2048 token-1024 token-1023"),
            "<redacted> <redacted> <redacted> token-1023"
        );
    }

    #[test]
    fn overlapping_secrets_leave_nothing_of_either() {
        assert_eq!(secrets(&["abcdefgh", "efghijkl"]).redact("<abcdefghijkl>"), "<<redacted>>");
    }

    #[test]
    fn short_values_are_left_alone() {
        assert_eq!(secrets(&["true", "5432", "ééééé"]).redact("true 5432 ééééé"), "true 5432 ééééé");
    }

    #[test]
    fn each_line_and_the_password_of_a_url_count_by_themselves() {
        let secrets = secrets(&["first line\r\nsecond line\n", "postgres://app:p@ssword@db/orders"]);
        assert_eq!(secrets.redact("second line, p@ssword"), "<redacted>, <redacted>");
    }

    #[test]
    fn a_clip_shows_no_part_of_a_secret_or_a_character() {
        let secrets = secrets(&["XYZZYX"]);
        let text = "é→ XYZZYX →é";
        for most in 1..=text.len() {
            assert!(!secrets.clip(text, most).contains(['X', 'Y', 'Z']), "{most}");
        }
        assert_eq!(secrets.clip(text, 4), "é…");
        assert_eq!(secrets.clip(text, text.len()), "é→ <redacted> →é");
    }
}
