use std::fmt;
use std::ops::Deref;

use serde_json::Value;

/// One line of `--events`. Index it like the JSON that it is: `event["error"]["kind"]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Event(pub Value);

impl Event {
    #[track_caller]
    pub(crate) fn parse(line: &str) -> Self {
        Event(serde_json::from_str(line).unwrap_or_else(|error| panic!("{line:?} is not an event: {error}")))
    }

    /// Whether it fits `"EVENT"` or `"EVENT NAME"`.
    pub fn is(&self, pattern: &str) -> bool {
        match pattern.split_once(' ') {
            Some((event, name)) => self["event"] == event && self["name"] == name,
            None => self["event"] == pattern,
        }
    }

    /// The message of its error.
    #[track_caller]
    pub fn message(&self) -> &str {
        self["error"]["message"].as_str().unwrap_or_else(|| panic!("{} has no error", self.0))
    }
}

impl Deref for Event {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

/// `EVENT NAME REASON`, less what it lacks. The system's name is left out.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let event = self["event"].as_str().unwrap_or_default();
        let name = self["name"].as_str().filter(|_| !event.starts_with("system_"));
        let words: Vec<_> = [Some(event), name, self["reason"].as_str()].into_iter().flatten().collect();
        f.write_str(&words.join(" "))
    }
}
