//! Drawing a timeline as SVG.

use std::time::Duration;

use svg::Document;
use svg::node::element::{Group, Line, Rectangle, Text, Title};

use super::{Bar, Outcome, critical_path};
use crate::output::text::{duration, escaped};

const WIDTH: f64 = 880.0;
const MARGIN: f64 = 20.0;
const ROW: f64 = 22.0;
/// The bars lie between these, with names to the left and durations to the right.
const LEFT: f64 = 200.0;
const RIGHT: f64 = WIDTH - 140.0;
const MAX_LABEL: usize = 26;

const INK: &str = "#1f2328";
const MUTED: &str = "#59636e";
const GRID: &str = "#e2e6ea";
const COMPONENT: &str = "#8fb8e8";
const PHASE: &str = "#c9ced6";
const FAILED: &str = "#e5534b";

pub(super) fn draw(system: &str, panels: &[(&str, Vec<Bar>)]) -> Document {
    let mut body =
        Group::new().add(text(system, MARGIN, 32.0).set("font-size", 17).set("font-weight", "bold")).add(legend());
    let mut top = 66.0;
    for (title, bars) in panels {
        body = body.add(panel(title, bars).set("transform", format!("translate(0 {top})")));
        top += ROW * (bars.len() as f64 + 2.4);
    }
    let height = (top - ROW).ceil();
    Document::new()
        .set("viewBox", (0, 0, WIDTH, height))
        .set("width", WIDTH)
        .set("height", height)
        .set("font-family", "system-ui, sans-serif")
        .set("font-size", 12)
        .set("fill", INK)
        .add(Title::new(printable(&format!("The start and shutdown of {system}"))))
        .add(Rectangle::new().set("width", "100%").set("height", "100%").set("fill", "white"))
        .add(body)
}

fn legend() -> Group {
    let entries = [("component", COMPONENT), ("drain, warm-up", PHASE), ("failed", FAILED), ("critical path", "white")];
    entries.into_iter().zip([420.0, 525.0, 660.0, 735.0]).fold(Group::new(), |legend, ((name, color), x)| {
        legend.add(block(x, 20.0, 14.0, color, color == "white")).add(text(name, x + 20.0, 31.0).set("fill", MUTED))
    })
}

fn panel(title: &str, bars: &[Bar]) -> Group {
    let heading = |words: &str| text(words, MARGIN, 0.0).set("font-size", 14).set("font-weight", "bold");
    let Some(total) = bars.iter().map(|bar| bar.end).max() else {
        return Group::new().add(heading(&format!("{title}: nothing ran")));
    };
    let span = total.max(Duration::from_millis(1));
    let x = |time: Duration| (10.0 * (LEFT + (RIGHT - LEFT) * time.div_duration_f64(span))).round() / 10.0;

    let mut panel = Group::new().add(heading(&format!("{title}: {}", duration(total))));
    let step = tick_step(span);
    for time in (0..).map(|tick| step * tick).take_while(|time| *time <= span) {
        let rule =
            Line::new().set("x1", x(time)).set("x2", x(time)).set("y1", 6).set("y2", 10.0 + ROW * bars.len() as f64);
        let label = text(&duration(time), x(time), 0.0).set("text-anchor", "middle").set("font-size", 11);
        panel = panel.add(rule.set("stroke", GRID)).add(label.set("fill", MUTED));
    }
    let mut rows: Vec<_> = bars.iter().zip(critical_path(bars)).collect();
    rows.sort_by_key(|(bar, _)| bar.begin);
    for (index, (bar, is_critical)) in rows.into_iter().enumerate() {
        panel = panel.add(row(bar, is_critical, x(bar.begin)..x(bar.end), 12.0 + ROW * index as f64));
    }
    panel
}

fn row(bar: &Bar, is_critical: bool, extent: std::ops::Range<f64>, top: f64) -> Group {
    let took = duration(bar.end - bar.begin);
    let (class, color, note, tip) = match &bar.outcome {
        Outcome::Component => ("component", COMPONENT, took, String::new()),
        Outcome::Phase => ("phase", PHASE, took, String::new()),
        Outcome::Failed { word, why } => ("failed", FAILED, format!("{took}, {word}"), format!(": {why:.300}")),
    };
    let label = match bar.label.char_indices().nth(MAX_LABEL) {
        Some((end, _)) => format!("{}…", &bar.label[..end]),
        None => bar.label.clone(),
    };
    let width = ((extent.end - extent.start) * 10.0).round().max(30.0) / 10.0;
    Group::new()
        .set("class", if is_critical { format!("{class} critical") } else { class.to_owned() })
        .add(Title::new(printable(&format!("{}{tip}", bar.label))))
        .add(text(&label, MARGIN, top + 11.0))
        .add(block(extent.start, top, width, color, is_critical))
        .add(text(&note, (extent.start + width + 6.0).round(), top + 11.0).set("fill", MUTED))
}

fn block(x: f64, y: f64, width: f64, color: &str, is_critical: bool) -> Rectangle {
    let block =
        Rectangle::new().set("x", x).set("y", y).set("width", width).set("height", 14).set("rx", 2).set("fill", color);
    if is_critical { block.set("stroke", INK).set("stroke-width", 1.2) } else { block }
}

fn text(words: &str, x: f64, y: f64) -> Text {
    Text::new(printable(words)).set("x", x).set("y", y)
}

/// The `svg` crate escapes markup, but XML has no way to write these characters.
fn printable(words: &str) -> String {
    escaped(words).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// The least of 1, 2 and 5 times a power of ten that gives at most eight steps.
fn tick_step(span: Duration) -> Duration {
    let steps = (2..18).flat_map(|power| [1, 2, 5].map(|digit| Duration::from_micros(digit * 10_u64.pow(power))));
    steps.into_iter().find(|step| *step * 8 >= span).unwrap_or(span)
}
