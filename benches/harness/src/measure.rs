//! Figures, and the targets that they are held to.

/// Values of one quantity, in ascending order.
#[derive(Clone, Debug)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub const fn new() -> Self {
        Samples(Vec::new())
    }

    pub fn push(&mut self, value: f64) {
        assert!(value.is_finite() && value >= 0.0, "{value} is not a measurement");
        self.0.insert(self.0.partition_point(|other| *other < value), value);
    }

    /// By nearest rank, so it is always a value that was measured.
    pub fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent).div_ceil(100).saturating_sub(1)]
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    pub fn range(&self) -> (f64, f64) {
        (self.percentile(0), self.percentile(100))
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut samples = Samples::new();
        values.into_iter().for_each(|value| samples.push(value));
        samples
    }
}

#[derive(Clone, Copy)]
pub enum Unit {
    RequestsPerSecond,
    Seconds,
    KiB,
    /// A share of one core, from 0 to 1.
    Core,
}

impl Unit {
    /// The value as text, on the scale that suits `typical`.
    pub fn number(self, value: f64, typical: f64) -> String {
        rounded(value * self.scale(typical).0)
    }

    /// The same, with the unit.
    pub fn show(self, value: f64) -> String {
        self.number(value, value) + self.scale(value).1
    }

    fn scale(self, typical: f64) -> (f64, &'static str) {
        match self {
            Self::RequestsPerSecond => (1.0, "/s"),
            Self::Seconds if typical < 1e-3 => (1e6, " µs"),
            Self::Seconds => (1e3, " ms"),
            Self::KiB => (1.0, " KiB"),
            Self::Core => (100.0, "%"),
        }
    }
}

/// To three significant digits, with commas between thousands.
pub fn rounded(value: f64) -> String {
    let value: f64 = format!("{value:.2e}").parse().unwrap();
    let mut text = value.to_string();
    let whole = text.find('.').unwrap_or(text.len());
    for place in (1..whole).rev().skip(2).step_by(3) {
        text.insert(place, ',');
    }
    text
}

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    Within(f64, f64),
}

impl Target {
    pub fn is_met_by(self, value: f64) -> bool {
        match self {
            Self::AtLeast(bound) => value >= bound,
            Self::AtMost(bound) => value <= bound,
            Self::Within(low, high) => (low..=high).contains(&value),
        }
    }
}

/// One thing that was measured of the host.
pub struct Measure {
    pub title: String,
    pub unit: Unit,
    pub host: Samples,
    /// For the host's median.
    pub target: Option<Target>,
    pub peers: Vec<Peer>,
}

/// What the host is compared with.
pub struct Peer {
    pub name: String,
    pub samples: Samples,
    /// For the host's median over the peer's.
    pub target: Option<Target>,
}

impl Measure {
    pub fn new(title: impl Into<String>, unit: Unit, host: &Samples) -> Self {
        Measure { title: title.into(), unit, host: host.clone(), target: None, peers: Vec::new() }
    }

    pub fn at_most(self, bound: f64) -> Self {
        Measure { target: Some(Target::AtMost(bound)), ..self }
    }

    /// Adds a peer, if it ran.
    pub fn beside<'a>(
        mut self,
        name: &str,
        samples: impl Into<Option<&'a Samples>>,
        target: impl Into<Option<Target>>,
    ) -> Self {
        let peer = |samples: &Samples| Peer { name: name.to_owned(), samples: samples.clone(), target: target.into() };
        self.peers.extend(samples.into().map(peer));
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let samples: Samples = (1..=200).rev().map(f64::from).collect();
        assert_eq!((samples.median(), samples.percentile(99), samples.range()), (100.0, 198.0, (1.0, 200.0)));
        assert_eq!(Samples::from_iter([9.0, 1.0, 4.0]).median(), 4.0);
        assert_eq!(Samples::from_iter([7.0]).range(), (7.0, 7.0));
    }

    #[test]
    fn numbers_keep_three_digits() {
        let texts = [0.0, 0.012345, 1.256, 999.7, 53_449.0, 1_170_000.0].map(rounded);
        assert_eq!(texts, ["0", "0.0123", "1.26", "1,000", "53,400", "1,170,000"]);
    }
}
