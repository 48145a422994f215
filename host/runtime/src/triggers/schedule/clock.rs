//! Waiting for the times of a schedule.

use std::time::{Duration, SystemTime};

use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};

use crate::manifest::Schedule;

/// The system's clock can be set while we sleep, so it is looked at this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

/// Calls `on_due` at each time, with the one after it. Times that were slept through make one call.
pub(super) async fn follow(
    schedule: &Schedule,
    now: impl Fn() -> SystemTime,
    mut on_due: impl FnMut(Option<SystemTime>),
) {
    if let Some(period) = schedule.every {
        let mut ticks = interval_at(Instant::now() + period, period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            let next = ticks.tick().await + period;
            on_due(Some(now() + next.saturating_duration_since(Instant::now())));
        }
    }
    let mut next = schedule.next_after(now());
    while let Some(due) = next {
        while let Some(left) = due.duration_since(now()).ok().filter(|left| !left.is_zero()) {
            sleep(left.min(LONGEST_SLEEP)).await;
        }
        next = schedule.next_after(now().max(due));
        on_due(next);
    }
}

#[cfg(test)]
mod tests {
    use humantime::{format_rfc3339_seconds, parse_rfc3339};

    use super::*;
    use crate::manifest::Manifest;

    const HOUR: i64 = 3600;

    /// The day and time, in UTC, of each run in so many hours. After the first two hours the clock is set forward by `step`.
    async fn runs(keys: &str, from: &str, hours: u64, step: i64) -> String {
        let manifest =
            Manifest::parse(&format!("components.a = {{ wasm = 'a', schedule = {{ {keys} }} }}"), "/").unwrap();
        let (from, began, mut runs) = (parse_rfc3339(from).unwrap(), Instant::now(), Vec::new());
        let now = || match (from + began.elapsed(), Duration::from_secs(step.unsigned_abs())) {
            (time, _) if began.elapsed() <= Duration::from_hours(2) => time,
            (time, by) if step < 0 => time - by,
            (time, by) => time + by,
        };
        let note = |_| runs.push(format_rfc3339_seconds(now()).to_string()[8..16].to_owned());
        let schedule = manifest.components[0].settings.schedule.as_ref().unwrap();
        tokio::time::timeout(Duration::from_hours(hours), follow(schedule, now, note)).await.unwrap_err();
        runs.join(" ")
    }

    #[tokio::test(start_paused = true)]
    async fn a_time_that_the_clocks_skip_or_repeat_runs_once() {
        // In Paris 02:00 becomes 03:00 on 28 March 2027, and 03:00 becomes 02:00 on 31 October. Both are 01:00 in UTC.
        let (spring, autumn) = ("2027-03-27T22:10:00Z", "2027-10-30T22:10:00Z");
        for (cron, from, hours, expected) in [
            ("30 2 * * *", spring, 30, "28T01:00 29T00:30"),
            ("30 2 * * *", autumn, 30, "31T00:30 01T01:30"),
            ("30 2 * * *", "2027-10-31T01:10:00Z", 30, "01T01:30"),
            ("0 2,3 * * *", spring, 5, "28T01:00"),
            ("*/30 2 * * *", spring, 5, "28T01:00"),
            ("*/30 2 * * *", autumn, 5, "31T00:00 31T00:30"),
            ("0 * * * *", spring, 4, "27T23:00 28T00:00 28T01:00 28T02:00"),
            ("0 * * * *", autumn, 4, "30T23:00 31T00:00 31T01:00 31T02:00"),
        ] {
            let keys = format!("cron = '{cron}', zone = 'Europe/Paris'");
            assert_eq!(runs(&keys, from, hours, 0).await, expected, "{cron} from {from}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn setting_the_systems_clock_repeats_no_run_and_makes_up_one_at_most() {
        for (keys, step, expected) in [
            ("cron = '0 * * * *'", -2 * HOUR, "01T01:00 01T02:00 01T03:00"),
            ("cron = '0 * * * *'", 5 * HOUR, "01T01:00 01T02:00 01T07:10 01T08:00 01T09:00 01T10:00"),
            ("every = '90m'", -2 * HOUR, "01T01:40 01T01:10 01T02:40"),
        ] {
            assert_eq!(runs(keys, "2027-01-01T00:10:00Z", 5, step).await, expected, "{keys}");
        }
    }
}
