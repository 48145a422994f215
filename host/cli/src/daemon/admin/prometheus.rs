//! One scrape's samples, in the form that the Prometheus encoder takes.

use std::fmt;
use std::time::Duration;

use cotillion_runtime::Latencies;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

pub struct Scrape(Registry);

#[derive(Debug)]
pub enum Sample {
    Gauge(u64),
    Seconds(Duration),
    Counter(u64),
    TotalSeconds(Duration),
    Histogram(Latencies),
}

/// Samples of one kind, each with its labels. Never empty.
#[derive(Debug)]
struct Family(Vec<(Vec<(&'static str, String)>, Sample)>);

impl Default for Scrape {
    fn default() -> Self {
        Self(Registry::with_prefix("cotillion"))
    }
}

impl Scrape {
    /// The encoder adds `_total` to a counter's name.
    pub fn add<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = ([(&'static str, &'a str); N], Sample)>,
    ) {
        let owned = |labels: [(_, &str); N]| labels.map(|(key, value)| (key, value.to_owned())).into();
        let samples: Vec<_> = samples.into_iter().map(|(labels, sample)| (owned(labels), sample)).collect();
        if !samples.is_empty() {
            self.0.register(name, help, Family(samples));
        }
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.0).expect("writing to a string cannot fail");
        text
    }
}

impl Sample {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        match self {
            Self::Gauge(value) => encoder.encode_gauge(value),
            Self::Seconds(time) => encoder.encode_gauge(&time.as_secs_f64()),
            Self::Counter(count) => encoder.encode_counter::<NoLabelSet, _, u64>(count, None),
            Self::TotalSeconds(time) => encoder.encode_counter::<NoLabelSet, _, u64>(&time.as_secs_f64(), None),
            Self::Histogram(Latencies { count, sum, buckets, .. }) => {
                let above = count - buckets.iter().map(|(_, count)| count).sum::<u64>();
                let bounded = buckets.iter().map(|(bound, count)| (bound.as_secs_f64(), *count));
                let buckets: Vec<_> = bounded.chain([(f64::INFINITY, above)]).collect();
                encoder.encode_histogram::<NoLabelSet>(sum.as_secs_f64(), *count, &buckets, None)
            }
        }
    }
}

impl EncodeMetric for Family {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(labels, sample)| sample.encode(encoder.encode_family(labels)?))
    }

    fn metric_type(&self) -> MetricType {
        match self.0[0].1 {
            Sample::Gauge(_) | Sample::Seconds(_) => MetricType::Gauge,
            Sample::Counter(_) | Sample::TotalSeconds(_) => MetricType::Counter,
            Sample::Histogram(_) => MetricType::Histogram,
        }
    }
}
