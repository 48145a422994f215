//! A command's `schedule`.

use std::time::{Duration, SystemTime};

use croner::Cron;
use croner::parser::{CronParser, Year};
use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::diagnostic::Result;
use crate::parse::Node;
use crate::parse::declare::table;

table! {
    /// When a command runs. It has `cron` or `every`.
    #[derive(Eq)]
    pub struct Schedule {
        /// Minute, hour, day, month and weekday, such as "0 3 * * *".
        cron: Option<String> => pattern;
        /// The time zone of `cron`, such as "Europe/Paris". Default: UTC.
        zone: Option<String> => zone;
        /// The time from the start to the first run, and from each to the next.
        every: Option<Duration>;
    } then one_kind
}

fn cron(pattern: &str) -> Result<Cron, croner::errors::CronError> {
    CronParser::builder().year(Year::Disallowed).sloppy_ranges(true).build().parse(pattern)
}

fn pattern(node: &Node<'_>) -> Result<String> {
    let pattern = node.text()?.split_whitespace().collect::<Vec<_>>().join(" ");
    let help = r#"write minute, hour, day, month and weekday, such as "0 3 * * *""#;
    cron(&pattern).map_err(|error| node.error(format!("this is no cron pattern: {error}")).help(help))?;
    let schedule = Schedule { cron: Some(pattern.clone()), ..Schedule::default() };
    schedule.next_after(SystemTime::now()).map(|_| pattern).ok_or_else(|| node.error("no day fits this pattern"))
}

fn zone(node: &Node<'_>) -> Result<String> {
    let name = |word: &str| Some(TimeZone::get(word).ok()?.iana_name()?.to_owned());
    node.word(r#"the name of a time zone, such as "Europe/Paris""#, name)
}

fn one_kind(_: &mut Schedule, table: &Node<'_>) -> Result<()> {
    match ["cron", "every", "zone"].map(|key| table.child(key).is_set()) {
        [true, false, _] | [false, true, false] => Ok(()),
        [false, true, true] => Err(table.child("zone").key_error("`zone` goes with `cron`, and not with `every`")),
        _ => Err(table.expected("either `cron` or `every`")),
    }
}

impl Schedule {
    /// The first run after `time`.
    ///
    /// A time that the clocks skip falls due as they skip it, and one that they repeat falls due the first time.
    /// A pattern for every hour keeps its pace instead.
    pub fn next_after(&self, time: SystemTime) -> Option<SystemTime> {
        let Some(pattern) = &self.cron else { return time.checked_add(self.every?) };
        let (cron, after) =
            (cron(pattern).ok()?, Timestamp::from_second(Timestamp::try_from(time).ok()?.as_second()).ok()?);
        let zone = self.zone.as_deref().map_or(Ok(TimeZone::UTC), TimeZone::get).ok()?;
        if (0..24).all(|hour| cron.pattern.hour_match(hour).unwrap_or(false)) {
            return cron.find_next_occurrence(&after.to_zoned_datetime(zone), false).ok()?.timestamp().try_into().ok();
        }
        let mut local = zone.to_datetime(after);
        loop {
            local = cron.find_next_occurrence(&local, false).ok()?;
            let possible = zone.to_ambiguous_timestamp(local);
            let mut due = possible.earlier().ok()?;
            if matches!(possible.offset(), AmbiguousOffset::Gap { .. }) {
                due = zone.following(due).next()?.timestamp();
            }
            if due > after {
                return due.try_into().ok();
            }
        }
    }
}
