//! Scalars as people type them: `30 s`, `64mb`, `sigterm`.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;

use super::Node;
use crate::diagnostic::{MOST_SHOWN, Result};

/// Short enough that deadlines can be summed and added to any instant.
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);
/// A bare number up to this is more often meant as seconds.
const LIKELY_SECONDS: f64 = 120.0;
const MAX_SIZE: u64 = 1 << 40;

impl Node<'_> {
    /// Parses a scalar that has been trimmed and put in lower case.
    pub fn word<T>(&self, what: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        parse(&self.scalar(what)?.trim().to_lowercase()).ok_or_else(|| self.expected(what))
    }

    pub fn count(&self, range: RangeInclusive<u32>) -> Result<u32> {
        let what = format!("a whole number from {} to {}", range.start(), range.end());
        self.word(&what, |word| word.parse().ok().filter(|count| range.contains(count)))
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        self.one_of(choices, |name, word| name == word.replace(['_', ' '], "-"))
    }

    /// The first choice for which `is_named(name, word)` holds.
    pub fn one_of<T: Copy>(&self, choices: &[(&str, T)], is_named: fn(&str, &str) -> bool) -> Result<T> {
        let quoted: Vec<_> = choices.iter().map(|(name, _)| format!("\"{name}\"")).collect();
        let find = |word: &str| choices.iter().find(|(name, _)| is_named(name, word)).map(|(_, value)| *value);
        self.word(&format!("one of {}", quoted.join(", ")), find)
    }

    pub fn duration(&self) -> Result<Duration> {
        let what = r#"a duration of up to 365 days: a number of milliseconds, or a string such as "1.5s""#;
        let read = |word: &str| Some((duration(word).filter(|it| *it <= MAX_DURATION)?, word.parse::<f64>().ok()));
        let (duration, bare) = self.word(what, read)?;
        let mut warnings = self.cx.warnings.borrow_mut();
        if let Some(number) = bare.filter(|it| *it > 0.0 && *it <= LIKELY_SECONDS && warnings.len() < MOST_SHOWN) {
            let message = format!("`{}` is {number} milliseconds, since it has no unit", self.key);
            let warning = self.error(message).help(format!(r#"write "{number}s" for seconds, or else "{number}ms""#));
            if warnings.iter().all(|it| (it.line(), it.message()) != (warning.line(), warning.message())) {
                warnings.push(warning.warning());
            }
        }
        Ok(duration)
    }

    pub fn positive_duration(&self) -> Result<Duration> {
        let error = || self.error(format!("`{}` must be above zero", self.key)).help("leave it out for the default");
        Some(self.duration()?).filter(|duration| !duration.is_zero()).ok_or_else(error)
    }

    pub fn size(&self, least: u64) -> Result<u64> {
        let what = r#"a size of up to 1 TiB: a number of bytes, or a string such as "64MiB""#;
        let size = self.word(what, |word| word.parse::<ByteSize>().ok().filter(|size| size.0 <= MAX_SIZE))?.0;
        if size < least {
            let message = format!("`{}` must be at least {}", self.key, ByteSize(least));
            return Err(self.error(message).help(r#"a bare number is bytes; add a unit, as in "64MiB""#));
        }
        Ok(size)
    }

    pub fn address(&self) -> Result<SocketAddr> {
        let what = r#"an IP address and a port, such as "127.0.0.1:8080", or "0.0.0.0:8080" for every interface"#;
        self.word(what, |word| match word.strip_prefix("localhost:") {
            Some(port) => Some((Ipv4Addr::LOCALHOST, port.parse().ok()?).into()),
            None => word.parse().ok(),
        })
    }

    pub fn sha256(&self) -> Result<String> {
        self.word("64 hexadecimal digits", |word| {
            let digits = word.strip_prefix("sha256:").unwrap_or(word);
            (digits.len() == 64 && digits.bytes().all(|b| b.is_ascii_hexdigit())).then(|| digits.to_owned())
        })
    }

    /// Makes a path absolute, from the manifest's folder.
    pub fn resolve(&self, path: &str) -> Result<PathBuf> {
        if path.is_empty() || path.contains('\0') {
            return Err(self.expected("a path"));
        }
        Ok(self.cx.folder.join(path).components().collect())
    }
}

fn duration(word: &str) -> Option<Duration> {
    if let Ok(milliseconds) = word.parse::<u64>() {
        return Some(Duration::from_millis(milliseconds));
    }
    if let Ok(milliseconds) = word.parse::<f64>() {
        return Duration::try_from_secs_f64(milliseconds / 1000.0).ok();
    }
    // humantime panics on a sum of exactly 2^64 seconds, which these bounds put out of reach.
    let is_modest =
        word.len() <= 64 && word.split(char::is_alphabetic).all(|n| n.matches(char::is_numeric).count() <= 10);
    is_modest.then(|| humantime::parse_duration(word).ok())?
}
