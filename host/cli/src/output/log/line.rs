//! One entry of the log, as text or JSON.

use std::fmt::{Debug, Write};
use std::time::SystemTime;

use console::{Color, style};
use serde_json::{Map, Value, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Level};

use crate::output::text::{escaped, json_line};

/// The `tracing` target of guests' output.
pub const GUEST: &str = "guest";
/// Stands for the component in a line that is about none.
pub const HOST: &str = "host";
/// Past this many lines, the rest of a message is escaped onto the last.
const MAX_LINES: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    Terminal,
    Json,
}

pub struct Line {
    pub component: String,
    pub is_guest: bool,
    level: Level,
    message: String,
    fields: Map<String, Value>,
}

impl Line {
    pub fn from_host(level: Level, message: String) -> Self {
        Self { component: HOST.to_owned(), is_guest: false, level, message, fields: Map::new() }
    }

    pub fn from_event(event: &Event<'_>) -> Self {
        let mut line = Self::from_host(*event.metadata().level(), String::new());
        line.is_guest = event.metadata().target() == GUEST;
        event.record(&mut line);
        line
    }

    pub fn render(&self, style: Style) -> String {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        match style {
            Style::Json => self.json(time),
            Style::Plain => self.text(&format!("{time} {:5} {}", self.level, self.source())),
            Style::Terminal => self.text(&self.colored_head(&time["2026-01-01T".len()..time.len() - 1])),
        }
    }

    fn json(&self, time: String) -> String {
        let level = self.level.as_str().to_ascii_lowercase();
        let mut object = json!({ "time": time, "level": level, "component": self.component, "message": self.message });
        for (name, value) in &self.fields {
            object[name] = value.clone();
        }
        json_line(&object)
    }

    /// Every line begins with `head`, and a `|` marks those that continue a message. So no text
    /// can pass for an entry of its own.
    fn text(&self, head: &str) -> String {
        let mut lines = self.message.trim_end_matches('\n').splitn(MAX_LINES, '\n');
        let mut out = format!("{head}: {}", escaped(lines.next().unwrap_or_default()));
        for (name, value) in &self.fields {
            if !["instance", "stream"].contains(&name.as_str()) && value != "" {
                _ = write!(out, " {name}={}", escaped(&value.to_string()));
            }
        }
        for line in lines {
            _ = write!(out, "\n{head}| {}", escaped(line));
        }
        out + "\n"
    }

    /// `api` for the host's words about it, and `api[0] stdout` for its own.
    fn source(&self) -> String {
        let mut source = escaped(&self.component).into_owned();
        if let Some(instance) = self.fields.get("instance") {
            _ = write!(source, "[{instance}]");
        }
        if self.is_guest {
            _ = write!(source, " {}", self.fields.get("stream").and_then(Value::as_str).unwrap_or("log"));
        }
        source
    }

    fn colored_head(&self, time: &str) -> String {
        let color = match self.level {
            Level::ERROR => Color::Red,
            Level::WARN => Color::Yellow,
            Level::INFO => Color::Green,
            _ => Color::Blue,
        };
        let source = style(self.source()).for_stderr();
        let source = if self.is_guest { source.cyan() } else { source.bold() };
        format!("{} {:5} {source}", style(time).for_stderr().dim(), style(self.level.as_str()).for_stderr().fg(color))
    }

    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        match (field.name(), value.into()) {
            ("message", Value::String(text)) => self.message = text,
            ("component", Value::String(text)) => self.component = text,
            (name, value) => drop(self.fields.insert(name.to_owned(), value)),
        }
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.set(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }
}
