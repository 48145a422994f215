//! Operating a host: control, admin endpoints, timelines, traces and deployment.

mod admin;
mod ctl;
mod kubernetes;
mod systemd;
mod timeline;
mod traces;
mod watch;

use cotillion_test_support::Project;

/// The output of a command that must succeed.
#[track_caller]
fn succeed(project: &Project, args: &[&str]) -> String {
    let outcome = project.output(args);
    assert_eq!(outcome.code, 0, "{args:?}: {}", outcome.stderr);
    outcome.stdout
}

/// The error of a command that must exit with `code`.
#[track_caller]
fn fail(project: &Project, code: i32, args: &[&str]) -> String {
    let outcome = project.output(args);
    assert_eq!((outcome.code, outcome.stdout.as_str()), (code, ""), "{args:?}: {}", outcome.stderr);
    outcome.stderr
}
