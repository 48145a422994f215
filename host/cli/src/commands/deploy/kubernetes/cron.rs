//! A CronJob for each scheduled command, so that it runs once in the fleet and not once in each pod.

use std::collections::HashSet;

use cotillion_runtime::manifest::{Diagnostic, Manifest, Schedule};
use serde_json::{Value, json};

use crate::commands::deploy::label;

/// Kubernetes adds eleven characters to make the name of each Job.
const LONGEST_NAME: usize = 52;

/// Takes the schedules away from `pod`, which is that of the Deployment.
pub fn jobs(manifest: &Manifest, system: &str, annotations: &Value, pod: &mut Value) -> Result<Vec<Value>, Diagnostic> {
    let (mut jobs, mut taken) = (Vec::new(), HashSet::new());
    for (component, schedule) in
        manifest.components.iter().filter_map(|(name, it)| Some((name, it.settings.schedule.as_ref()?)))
    {
        let pattern = pattern(schedule).ok_or_else(|| {
            manifest.diagnostic(component, "schedule", "a CronJob cannot keep this schedule").help(
                "use an `every` of minutes or hours that divides an hour or a day, or a `cron` of five fields with no L, W, # or +, \
                 and 0 for Sunday; or run one replica",
            )
        })?;
        let own = label(component).map(|own| format!("{system}-{own}"));
        let name = own.filter(|name| name.len() <= LONGEST_NAME && taken.insert(name.clone()));
        // No label begins with a digit, so this name is free.
        let name = name.unwrap_or_else(|| format!("{system}-{}", jobs.len() + 1));
        // The Service must not select its pods.
        let labels = json!({ "app.kubernetes.io/name": name, "app.kubernetes.io/part-of": system });
        let mut spec = with_arguments(pod.clone(), &["--job", &component.replace('$', "$$")]);
        spec["restartPolicy"] = "Never".into();
        if let Value::Object(container) = &mut spec["containers"][0] {
            container.retain(|key, _| key != "ports" && !key.ends_with("Probe"));
        }
        let template = json!({ "metadata": { "labels": labels, "annotations": annotations }, "spec": spec });
        jobs.push(json!({
            "apiVersion": "batch/v1",
            "kind": "CronJob",
            "metadata": { "name": name, "labels": labels },
            "spec": {
                "schedule": pattern,
                "timeZone": schedule.zone.as_deref().unwrap_or("Etc/UTC"),
                "concurrencyPolicy": "Forbid",
                // Without this, a run that was skipped or missed would be made up.
                "startingDeadlineSeconds": 60,
                "jobTemplate": { "spec": { "backoffLimit": 0, "template": template } },
            },
        }));
    }
    if !jobs.is_empty() {
        *pod = with_arguments(pod.take(), &["--no-schedules"]);
    }
    Ok(jobs)
}

fn with_arguments(mut pod: Value, arguments: &[&str]) -> Value {
    pod["containers"][0]["args"]
        .as_array_mut()
        .expect("the host has arguments")
        .extend(arguments.iter().map(|it| json!(it)));
    pod
}

fn pattern(schedule: &Schedule) -> Option<String> {
    if let Some(cron) = &schedule.cron {
        let upper = cron.to_ascii_uppercase().replace("JUL", "").replace("WED", "");
        let is_plain = matches!(upper.split(' ').collect::<Vec<_>>()[..], [_, _, _, _, weekday] if !weekday.contains('7'))
            && !upper.contains(['L', 'W', '#', '+']);
        return (is_plain || cron.starts_with('@')).then(|| cron.to_ascii_lowercase());
    }
    let minutes = schedule.every.filter(|every| every.as_nanos() % 60_000_000_000 == 0)?.as_secs() / 60;
    match (minutes / 60, minutes % 60) {
        (0, minutes) if 60 % minutes == 0 => Some(format!("*/{minutes} * * * *")),
        (24, 0) => Some("0 0 * * *".to_owned()),
        (hours, 0) if 24 % hours == 0 => Some(format!("0 */{hours} * * *")),
        _ => None,
    }
}
