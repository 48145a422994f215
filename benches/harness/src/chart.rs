//! The measures that have peers, as panels of bars.

use svg::Document;
use svg::node::element::{Group, Line, Rectangle, Text};

use crate::measure::{Measure, Samples, Unit};

const COLUMNS: usize = 2;
const PANEL_WIDTH: f64 = 470.0;
const MARGIN: f64 = 20.0;
const LINE: f64 = 22.0;
/// Where the bars begin, and the length of the longest.
const BARS: (f64, f64) = (170.0, 210.0);
const INK: &str = "#1f2328";

pub fn draw(measures: &[Measure]) -> Document {
    let compared: Vec<_> = measures.iter().filter(|measure| !measure.peers.is_empty()).collect();
    let mut panels = Group::new();
    let mut top = MARGIN;
    for row in compared.chunks(COLUMNS) {
        for (column, measure) in row.iter().enumerate() {
            let left = MARGIN + column as f64 * PANEL_WIDTH;
            panels = panels.add(panel(measure).set("transform", format!("translate({left} {top})")));
        }
        let peers = row.iter().map(|measure| measure.peers.len()).max().unwrap_or(0);
        top += (peers + 3) as f64 * LINE;
    }
    Document::new()
        .set("viewBox", (0.0, 0.0, COLUMNS as f64 * PANEL_WIDTH + 2.0 * MARGIN, top))
        .set("font-family", "system-ui, sans-serif")
        .set("font-size", 12)
        .set("fill", INK)
        .add(Rectangle::new().set("width", "100%").set("height", "100%").set("fill", "white"))
        .add(panels)
}

fn panel(measure: &Measure) -> Group {
    let better = if matches!(measure.unit, Unit::RequestsPerSecond) { "more" } else { "less" };
    let title = format!("{} ({better} is better)", measure.title.replace('`', ""));
    let mut group = Group::new().add(Text::new(title).set("y", 12).set("font-weight", 600));

    let peers = measure.peers.iter().map(|peer| (peer.name.as_str(), &peer.samples, "#afb8c1"));
    let bars: Vec<_> = [("cotillion-host", &measure.host, "#2f81f7")].into_iter().chain(peers).collect();
    let longest = bars.iter().map(|(_, samples, _)| samples.range().1).fold(0.0, f64::max);
    for (line, (name, samples, colour)) in (1..).zip(bars) {
        let place = format!("translate(0 {})", f64::from(line) * LINE);
        group = group.add(bar(name, samples, measure.unit, longest, colour).set("transform", place));
    }
    group
}

/// The median as a bar, and the range as a line across it.
fn bar(name: &str, samples: &Samples, unit: Unit, longest: f64, colour: &str) -> Group {
    let (start, room) = BARS;
    let length = |value: f64| (value / longest * room).round();
    let (least, most) = samples.range();
    let median = Rectangle::new().set("x", start).set("width", length(samples.median())).set("height", 16);
    let range = Line::new().set("x1", start + length(least)).set("x2", start + length(most));
    Group::new()
        .add(Text::new(name.replace('`', "")).set("x", start - 8.0).set("y", 12).set("text-anchor", "end"))
        .add(median.set("fill", colour))
        .add(range.set("y1", 8).set("y2", 8).set("stroke", INK))
        .add(Text::new(unit.show(samples.median())).set("x", start + length(most) + 6.0).set("y", 12))
}
