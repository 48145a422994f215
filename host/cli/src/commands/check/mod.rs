//! `check`: loads a system as `run` would, and describes it instead of starting it.

mod mermaid;
mod tree;

use std::collections::BTreeMap;
use std::time::SystemTime;

use cotillion_runtime::manifest::{Allow, Folder, Listener, Order, Route, Settings};
use cotillion_runtime::{Diagnostic, Kind, Plan, Planned};
use serde_json::{Value, json};
use tracing::Level;

use crate::load::{self, SystemArgs};
use crate::output::{self, log::Log};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print a Mermaid flowchart
    #[arg(long, conflicts_with = "json")]
    mermaid: bool,
    /// Say whether a set would accept the component in a file as a member
    #[arg(long, num_args = 2, value_names = ["SET", "FILE"], conflicts_with_all = ["json", "mermaid"])]
    plugin: Vec<String>,
    /// Read no variable or file for `config`, `env` and `args`, to check where the secrets are not
    #[arg(long)]
    skip_secrets: bool,
    #[command(flatten)]
    system: SystemArgs,
}

pub async fn run(args: Args, log: &Log) -> anyhow::Result<()> {
    let reader = args.system.variables.reader()?;
    let reader = if args.skip_secrets { reader.skip_secrets() } else { reader };
    let plan = load::loader(&args.system.cache, log).load(load::manifest(&args.system.file, &reader)?).await?;
    for [set, file] in args.plugin.as_chunks().0 {
        plan.check_plugin(set, file).await?;
        output::print(format!("{set} would accept {file}\n"))?;
    }
    if !args.plugin.is_empty() {
        return Ok(());
    }
    load::warn_if_empty(plan.manifest());
    match Diagnostic::merge(plan.warnings().iter().cloned()) {
        Some(certain) if !certain.is_warning() => return Err(certain.into()),
        warnings => warnings.iter().for_each(|warnings| log.diagnostic(Level::WARN, warnings)),
    }
    // On a terminal, the result goes below the log.
    log.close();
    match args {
        Args { json: true, .. } => output::print_json(&json(&plan)),
        Args { mermaid: true, .. } => output::print(mermaid::draw(&plan)),
        _ => output::print(tree::draw(&plan)),
    }
}

fn json(plan: &Plan) -> Value {
    let manifest = plan.manifest();
    let component = |planned: &Planned| {
        let component = &manifest.components[&planned.name];
        let mut object = json!(planned);
        object["wasm"] = component.settings.wasm.to_string().into();
        object["instances"] = json!(instances(plan, planned));
        object["uses"] = json!(component.settings.uses);
        object["guarded"] = component.guarded.into();
        object["allow"] = json!(grants(&component.settings.allow).collect::<BTreeMap<_, _>>());
        if let Some(next) = next_run(&component.settings) {
            object["nextRun"] = next.into();
        }
        object
    };
    let route = |it: &Route| {
        let host = it.host.as_ref().map(ToString::to_string);
        json!({ "host": host, "path": it.path.to_string(), "to": it.to, "strip": it.strip, "maxBody": it.max_body })
    };
    let listener = |(name, it): (&String, &Listener)| json!({ "name": name, "listen": it.listen, "tls": it.tls.is_some(), "routes": it.routes.iter().map(route).collect::<Value>() });
    let warning = |warning: &Diagnostic| json!({ "message": warning.message(), "line": warning.line() });
    json!({
        "name": manifest.name,
        "order": order_json(&manifest.order),
        "components": plan.components().map(component).collect::<Value>(),
        "listeners": manifest.listeners.iter().map(listener).collect::<Value>(),
        "longestShutdownMs": cotillion_runtime::shutdown_time(manifest).longest().as_millis() as u64,
        "warnings": plan.warnings().iter().map(warning).collect::<Value>(),
    })
}

/// Nested arrays, as in the manifest.
fn order_json(order: &Order) -> Value {
    match order {
        Order::Component(name) => name.as_str().into(),
        Order::Sequence(steps) | Order::Parallel(steps) => steps.iter().map(order_json).collect(),
    }
}

/// If it were started now.
fn next_run(settings: &Settings) -> Option<String> {
    Some(humantime::format_rfc3339_seconds(settings.schedule.as_ref()?.next_after(SystemTime::now())?).to_string())
}

/// `None` if each request gets a fresh one.
fn instances(plan: &Plan, planned: &Planned) -> Option<u32> {
    (planned.kind != Kind::Handler).then(|| plan.manifest().components[&planned.name].settings.instances.unwrap_or(1))
}

/// Each key of `allow` that is set, with its entries.
fn grants(allow: &Allow) -> impl Iterator<Item = (&'static str, Vec<String>)> {
    let folder = |folder: &Folder| format!("{} = {}", folder.guest, folder.host.display());
    let all: [(_, Vec<_>); _] = [
        ("connect", allow.connect.iter().map(ToString::to_string).collect()),
        ("bind", allow.bind.iter().map(ToString::to_string).collect()),
        ("http", allow.http.iter().map(ToString::to_string).collect()),
        ("read", allow.read.iter().map(folder).collect()),
        ("write", allow.write.iter().map(folder).collect()),
        ("plugins", allow.plugins.iter().cloned().collect()),
    ];
    all.into_iter().filter(|(_, entries)| !entries.is_empty())
}

pub fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Service => "service",
        Kind::Handler | Kind::WarmHandler => "HTTP handler",
        Kind::Command => "command",
        Kind::BackgroundCommand => "background command",
        Kind::ScheduledCommand => "scheduled command",
        Kind::Library => "library",
        Kind::Native => "native provider",
        Kind::Set => "plugin set",
        _ => "component",
    }
}
