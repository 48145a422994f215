//! Measures as Markdown.

use crate::measure::{Measure, Samples, Target, Unit, rounded};

pub const HEAD: &str = "\
| Measure | cotillion-host | Peer | Peer's figure | Ratio | Target |
|---|--:|---|--:|--:|---|";

/// One line for each peer, or one for a measure with none. Only a `judged` run shows targets.
pub fn lines(measure: &Measure, judged: bool) -> String {
    let Measure { title, unit, host, target, peers } = measure;
    let mut lead = format!("{title} | {}", figure(*unit, host));
    if peers.is_empty() {
        let verdict = verdict(target.filter(|_| judged), host.median(), |bound| unit.show(bound));
        return format!("| {lead} | | | | {verdict} |\n");
    }
    let mut text = String::new();
    for peer in peers {
        let times = |ratio| rounded(ratio) + "×";
        let ratio = host.median() / peer.samples.median();
        let verdict = verdict(peer.target.filter(|_| judged), ratio, times);
        text +=
            &format!("| {lead} | {} | {} | {} | {verdict} |\n", peer.name, figure(*unit, &peer.samples), times(ratio));
        lead = "|".to_owned();
    }
    text
}

fn figure(unit: Unit, samples: &Samples) -> String {
    let (median, (least, most)) = (samples.median(), samples.range());
    format!("{} ({}–{})", unit.show(median), unit.number(least, median), unit.number(most, median))
}

fn verdict(target: Option<Target>, value: f64, show: impl Fn(f64) -> String) -> String {
    let Some(target) = target else { return String::new() };
    let outcome = if target.is_met_by(value) { "met" } else { "**missed**" };
    match target {
        Target::AtLeast(bound) => format!("≥ {}: {outcome}", show(bound)),
        Target::AtMost(bound) => format!("≤ {}: {outcome}", show(bound)),
        Target::Within(low, high) => format!("{} to {}: {outcome}", show(low), show(high)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_of_medians_is_held_to_its_target() {
        let measure = Measure::new("Call", Unit::Seconds, &Samples::from_iter([3e-3, 9e-4, 2e-3]))
            .beside("slow", &Samples::from_iter([4e-3]), Target::AtMost(1.0))
            .beside("absent", None, None)
            .beside("fast", &Samples::from_iter([5e-4]), Target::AtMost(3.0));
        assert_eq!(
            lines(&measure, true),
            "| Call | 2 ms (0.9–3) | slow | 4 ms (4–4) | 0.5× | ≤ 1×: met |\n\
             | | | fast | 500 µs (500–500) | 4× | ≤ 3×: **missed** |\n"
        );
    }
}
