//! The commands for `cotillion:plugins`, which the async application has too.

use crate::cotillion::lifecycle::types::CallError;
use crate::cotillion::plugins::{caller, manage, sets};

/// `plugin ACTION SET NAME [WORDS…]`. An error begins with the name of its case in the WIT.
pub fn plugin(words: &str) -> Result<String, String> {
    let mut words = words.splitn(4, ' ');
    let [action, set, name, rest] = [(); 4].map(|()| words.next().unwrap_or_default());
    let describe = |it: sets::Member| {
        let short = |sha256: Option<String>| format!("{:.8}", sha256.unwrap_or("-".to_owned()));
        let (state, exports, error) = (format!("{:?}", it.state), it.exports.join(","), it.error.unwrap_or_default());
        format!(
            "{} {} {} {} {exports} {error}",
            it.name,
            state.to_lowercase().replace("state::", ""),
            short(it.sha256),
            short(it.pending)
        )
    };
    let done = |()| String::new();
    let outcome = match action {
        "members" => Ok(sets::members(set).into_iter().map(describe).collect::<Vec<_>>().join("\n")),
        "find" => Ok(sets::find(set, name).map(describe).unwrap_or("none".to_owned())),
        "generation" => Ok(sets::generation(set).to_string()),
        "upload" | "abandon" => upload(set, name, rest, action == "upload"),
        "configure" => manage::configure(set, name, rest).map(done),
        "rollback" => manage::rollback(set, name).map(done),
        "enable" | "disable" => manage::set_enabled(set, name, action == "enable").map(done),
        "remove" => manage::remove(set, name).map(done),
        "usage" => {
            manage::usage_of(set, name).map(|it| format!("{} {} {}", it.calls, it.failures, it.memory_bytes > 0))
        }
        "logs" => manage::logs_of(set, name).map(|lines| lines.join("\n")),
        _ => return Err(format!("`plugin` has no action {action}")),
    };
    outcome.map_err(|error| match error {
        manage::Error::Denied(why) => format!("denied: {why}"),
        manage::Error::Refused(why) => format!("refused: {why}"),
        manage::Error::Unknown(why) => format!("unknown: {why}"),
    })
}

/// `words` are the path of a file, and then any settings.
fn upload(set: &str, name: &str, words: &str, commits: bool) -> Result<String, manage::Error> {
    let (path, settings) = words.split_once(' ').map_or((words, None), |(path, settings)| (path, Some(settings)));
    let upload = manage::begin(set, name)?;
    std::fs::read(path).unwrap().chunks(50_000).try_for_each(|part| upload.write(part))?;
    if commits { manage::commit(upload, settings) } else { Ok(String::new()) }
}

pub fn who() -> String {
    match caller::get() {
        Some(caller::Identity::Plugin(plugin)) => format!("plugin {} of {}", plugin.name, plugin.set),
        Some(caller::Identity::Component(name)) => format!("component {name}"),
        None => "nobody".to_owned(),
    }
}

pub fn unanswered(error: CallError) -> String {
    match error {
        CallError::Failed(why) => format!("failed: {why}"),
        CallError::Unavailable(why) => format!("unavailable: {why}"),
        CallError::Crashed(why) => format!("crashed: {why}"),
        CallError::TimedOut => "timed-out".to_owned(),
        CallError::TooLarge => "too-large".to_owned(),
        CallError::NotCallable => "not-callable".to_owned(),
    }
}
