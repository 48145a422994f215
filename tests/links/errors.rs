//! How a call that cannot be answered reaches its caller.

use cotillion_test_support::assert_contains;

use crate::{die, things, wide};

#[test]
fn the_providers_own_errors_pass_unchanged() {
    let host = wide("").start();
    assert_eq!(host.script("api", "as-string error no"), r#"Err("no")"#);
    assert_eq!(host.script("api", "as-call-error error no"), r#"Err(CallError::Failed("no"))"#);
    assert_eq!(host.script("api", "as-unavailable error no"), "Err(HasUnavailable::Denied)");
    assert_eq!(host.script("api", "as-other error no"), "Err(HasOther::Code(2))");
    assert_eq!(host.script("api", "as-neither error no"), r#"Err(HasNeither::Reason("no"))"#);
}

#[test]
fn a_crash_arrives_as_the_functions_error_where_its_type_has_room() {
    let mut host = wide("").start();
    for (function, error) in [
        ("as-string", r#"Err(""#),
        ("as-call-error", "Err(CallError::Crashed("),
        ("as-unavailable", "Err(HasUnavailable::"),
        ("as-other", "Err(HasOther::Other("),
    ] {
        assert_contains(host.script("api", &format!("{function} trap")), &[error, "provider"]);
    }
    assert_eq!(host.script("api", "as-string say four"), "Ok(4)");
    assert_eq!(host.stop(), 0);
    assert_eq!(host.names("component_failed"), ["provider"; 4]);
}

#[test]
fn a_provider_that_is_down_is_unavailable() {
    let host = wide(r#"on-failure = "ignore""#).start();
    host.script("api", "as-string trap");
    host.wait_event("component_failed provider");
    assert_contains(host.script("api", "as-call-error"), &["Err(CallError::Unavailable(", "provider"]);
    assert_contains(host.script("api", "as-unavailable"), &["Err(HasUnavailable::Unavailable(", "provider"]);
}

#[test]
fn a_call_past_its_limit_times_out() {
    let host = wide(r#"limits.call = "1s""#).start();
    assert_eq!(host.script("api", "as-call-error sleep"), "Err(CallError::TimedOut)");
    assert_contains(host.wait_event("component_failed provider").message(), &["provider", "limits.call"]);
}

#[test]
fn the_caller_traps_where_the_error_type_has_no_room() {
    let host = wide("").start();
    die(&host, "api", "as-neither trap");
    host.wait_event("component_failed provider");
    assert_contains(host.wait_event("component_failed api").message(), &["provider"]);
    assert_eq!(host.script("api", "as-neither say fine"), "Ok(())");
}

#[test]
fn the_caller_traps_where_there_is_no_error_type() {
    let host = things("", "").start();
    die(&host, "api", "link-or-trap trap");
    host.wait_event("component_failed db");
    assert_contains(host.wait_event("component_failed api").message(), &["db"]);
    assert_eq!(host.script("api", "link-or-trap say fine"), "fine");
}
