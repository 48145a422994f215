//! Scalars as people type them: `30 s`, `64mb`, `sigterm`.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;

use super::Node;
use crate::keys::Choice;
use crate::{Diagnostic, PatternError, Signal};

/// Short enough that deadlines can be summed and added to any instant.
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);
const MAX_SIZE: u64 = 1 << 40;

impl Node<'_> {
    /// Parses a scalar that has been trimmed and put in lower case.
    fn word<T>(&self, what: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, Diagnostic> {
        parse(&self.scalar(what)?.trim().to_lowercase()).ok_or_else(|| self.expected(what))
    }

    pub(super) fn flag(&self) -> Result<bool, Diagnostic> {
        self.word("`true` or `false`", |word| word.parse().ok())
    }

    pub(super) fn count(&self, range: RangeInclusive<u32>) -> Result<u32, Diagnostic> {
        let what = format!("a whole number from {} to {}", range.start(), range.end());
        self.word(&what, |word| word.parse().ok().filter(|count| range.contains(count)))
    }

    pub(super) fn choice<T: Choice>(&self) -> Result<T, Diagnostic> {
        self.word(&one_of(T::WORDS.iter().copied()), |word| {
            let word = word.replace(['_', ' '], "-");
            T::WORDS.iter().position(|it| *it == word).map(|index| T::VALUES[index])
        })
    }

    pub(super) fn signal(&self) -> Result<Signal, Diagnostic> {
        self.word(&one_of(Signal::ALL.map(Signal::name)), |word| {
            let word = word.strip_prefix("sig").unwrap_or(word);
            Signal::ALL.into_iter().find(|signal| signal.name()["SIG".len()..].eq_ignore_ascii_case(word))
        })
    }

    pub(super) fn duration(&self) -> Result<Duration, Diagnostic> {
        let what = r#"a duration of up to 365 days: a number of milliseconds, or a string such as "1.5s""#;
        self.word(what, |word| duration(word).filter(|duration| *duration <= MAX_DURATION))
    }

    /// A duration above zero.
    pub(super) fn limit(&self) -> Result<Duration, Diagnostic> {
        match self.duration()? {
            Duration::ZERO => {
                Err(self.error(format!("`{}` must be above zero", self.key())).help("leave it out for the default"))
            }
            limit => Ok(limit),
        }
    }

    pub(super) fn size(&self, least: u64) -> Result<u64, Diagnostic> {
        let what = r#"a size of up to 1 TiB: a number of bytes, or a string such as "64MiB""#;
        let size = self.word(what, |word| word.parse::<ByteSize>().ok().filter(|size| size.0 <= MAX_SIZE))?.0;
        if size < least {
            let message = format!("`{}` must be at least {}", self.key(), ByteSize(least));
            return Err(self.error(message).help(r#"a bare number is bytes; add a unit, as in "64MiB""#));
        }
        Ok(size)
    }

    pub(super) fn address(&self) -> Result<SocketAddr, Diagnostic> {
        let what = r#"an IP address and a port, such as "127.0.0.1:8080", or "0.0.0.0:8080" for every interface"#;
        self.word(what, |word| match word.strip_prefix("localhost:") {
            Some(port) => Some((Ipv4Addr::LOCALHOST, port.parse().ok()?).into()),
            None => word.parse().ok(),
        })
    }

    pub(super) fn sha256(&self) -> Result<String, Diagnostic> {
        self.word("64 hexadecimal digits", |word| {
            let digits = word.strip_prefix("sha256:").unwrap_or(word);
            (digits.len() == 64 && digits.bytes().all(|b| b.is_ascii_hexdigit())).then(|| digits.to_owned())
        })
    }

    /// An absolute path.
    pub(super) fn path(&self) -> Result<PathBuf, Diagnostic> {
        self.resolve(&self.text()?)
    }

    pub(super) fn resolve(&self, path: &str) -> Result<PathBuf, Diagnostic> {
        if path.is_empty() || path.contains('\0') {
            return Err(self.expected("a path"));
        }
        Ok(self.cx.folder.join(path).components().collect())
    }

    pub(super) fn pattern<T: FromStr<Err = PatternError>>(&self, examples: &str) -> Result<T, Diagnostic> {
        self.text()?.parse().map_err(|why| {
            self.error(format!("bad entry in `allow.{}`: {why}", self.key()))
                .help(format!("entries look like {examples}"))
        })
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

fn one_of<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let quoted: Vec<_> = words.into_iter().map(|word| format!("\"{word}\"")).collect();
    format!("one of {}", quoted.join(", "))
}
