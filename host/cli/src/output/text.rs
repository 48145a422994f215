//! Formats durations, lists and tables, and escapes text that comes from outside the host.

use std::borrow::Cow;
use std::fmt::Write;
use std::time::Duration;

use serde::Serialize;

/// Whether a terminal or a log viewer would act on it: end a line, move the cursor or reorder text.
fn needs_escape(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text on one line, with its control characters spelt out.
pub fn escaped(text: &str) -> Cow<'_, str> {
    escape_with(text, |out, c| out.extend(c.escape_default()))
}

/// One line of JSON. It also escapes the control characters that JSON lets through.
pub fn json_line(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("our own types have only string keys");
    let escape = |out: &mut String, c| _ = write!(out, "\\u{:04x}", u32::from(c));
    escape_with(&json, escape).into_owned() + "\n"
}

fn escape_with(text: &str, escape: impl Fn(&mut String, char)) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escape(c) { escape(&mut out, c) } else { out.push(c) }
    }
    out.into()
}

/// A duration, to the precision that a reader cares about.
pub fn duration(duration: Duration) -> String {
    let (seconds, millis) = (duration.as_secs_f64(), duration.as_secs_f64() * 1000.0);
    let (figure, unit) = match millis {
        ..9.95 => (format!("{millis:.1}"), "ms"),
        ..999.5 => (format!("{millis:.0}"), "ms"),
        ..600_000.0 => (format!("{seconds:.1}"), "s"),
        _ => return humantime::format_duration(Duration::from_secs(duration.as_secs())).to_string(),
    };
    format!("{} {unit}", figure.trim_end_matches(".0"))
}

/// Such as `1 instance` and `4 instances`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few items, and how many more there are.
pub fn short_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(5).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Rows with their columns lined up.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let width = |column: usize| rows.iter().map(|row| escaped(&row[column]).chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0).min(160));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{:width$}", escaped(cell)));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_rounded_before_their_unit_is_chosen() {
        let shown = [0, 340, 9_960, 12_400, 999_700, 1_500_000, 95_000_000, 3_720_000_000];
        assert_eq!(
            shown.map(|micros| duration(Duration::from_micros(micros))),
            ["0 ms", "0.3 ms", "10 ms", "12 ms", "1 s", "1.5 s", "95 s", "1h 2m"]
        );
    }

    #[test]
    fn control_characters_are_spelt_out() {
        let text = "é\t\r\n\u{1b}[2J\u{9b}\u{2028}\u{202e}";
        assert_eq!(escaped(text), "é\t\\r\\n\\u{1b}[2J\\u{9b}\\u{2028}\\u{202e}");
        let line = json_line(&text);
        assert!(!line.trim_end().contains(needs_escape));
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
    }
}
