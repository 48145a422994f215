//! `schedule`, `ctl run` and `run --job`. The times themselves are tested beside their clock, in paused time.

use std::thread;

use cotillion_test_support::{Host, Outcome, Project, Signal, Value, assert_contains, project};

/// The command `job`, which runs a script.
fn manifest(guest: &str, script: &str, keys: &str) -> String {
    format!(
        "admin = {{ listen = '127.0.0.1:0', control = 'control.sock' }}
        [components.job]
        wasm = '{guest}.wasm'
        args = ['{script}']
        allow.read.'/gates' = 'gates'
        {keys}"
    )
}

fn with_each_guest(test: impl Fn(&str) + Sync) {
    thread::scope(|scope| ["command", "async_command"].into_iter().for_each(|guest| _ = scope.spawn(|| test(guest))));
}

fn ctl(project: &Project, args: &str) -> Outcome {
    project.output(&Vec::from_iter(["ctl"].into_iter().chain(args.split(' '))))
}

fn next_run(host: &Host) -> Value {
    host.get("admin", "/status").json()["components"][0]["nextRun"].take()
}

#[test]
fn each_run_has_a_fresh_instance_and_one_that_fails_costs_nothing_more() {
    with_each_guest(|guest| {
        for (script, keys, error) in [
            ("log run $(count runs); exit 0", "", None),
            ("error no luck", "", Some("exit")),
            ("trap", "", Some("unreachable")),
            ("sleep", "limits.work = '100ms'", Some("limits.work")),
        ] {
            let mut host = project!("{}", manifest(guest, script, &format!("schedule.every = '50ms'\n{keys}"))).start();
            let event = host.wait_nth_event("schedule_finished job", 3);
            assert_eq!((&event["ok"], event["duration"].is_number()), (&Value::from(error.is_none()), true));
            error.inspect(|error| assert_contains(event.message(), &[error]));
            assert_eq!(host.get("admin", "/health/ready").status, 200);
            assert_eq!((host.stop(), host.events_like("component_failed")), (0, vec![]));
            assert!(!host.log().contains("run 2"));
        }
    });
}

#[test]
fn a_run_that_falls_due_during_another_is_skipped_also_across_a_reload_and_a_shutdown_waits() {
    with_each_guest(|guest| {
        let version = |number| {
            manifest(guest, &format!("log version {number}; gate end{number}"), "schedule.cron = '* * * * * *'")
        };
        let project = project!("{}", version(1));
        let mut host = project.start();
        host.wait_event("schedule_skipped job");
        assert_contains(ctl(&project, "run job").stderr, &["job is still running"]);
        project.manifest(&version(2));
        host.signal(Signal::HUP);
        host.wait_nth_event("schedule_skipped job", 3);
        assert!(!host.log().contains("version 2"));
        project.open_gate("end1");
        host.wait_log("waiting at gate end2");

        host.signal(Signal::TERM);
        host.wait_event("system_draining");
        project.open_gate("end2");
        assert_eq!(host.wait_exit(), 0);
        assert_eq!(
            Vec::from_iter(host.events_like("schedule_finished").iter().map(|it| it["ok"].clone())),
            [true, true]
        );
    });
}

#[test]
fn a_run_that_outlasts_the_drain_is_killed_and_fails_the_exit() {
    with_each_guest(|guest| {
        let keys = "schedule.every = '50ms'\n[shutdown]\ndrain-timeout = '200ms'";
        let mut host = project!("{}", manifest(guest, "log began; spin", keys)).start();
        host.wait_log("began");
        assert_eq!(host.stop(), 1);
        host.wait_log("cut requests to job");
    });
}

#[test]
fn nothing_runs_at_the_start_and_only_a_new_schedule_moves_the_next_run() {
    let version = |number, schedule| {
        manifest("command", &format!("log version {number}"), &format!("schedule = {{ {schedule} }}"))
    };
    let project = project!("{}", version(1, "every = '1h'"));
    let host = project.start();
    let first = next_run(&host);
    assert!(first.is_string());
    assert_contains(ctl(project.manifest(&version(2, "every = '1h'")), "reload").stdout, &["reloaded job"]);
    assert_eq!(ctl(&project, "restart job").code, 0);
    assert_eq!((next_run(&host), host.events_like("schedule_finished")), (first.clone(), vec![]));

    assert_eq!(ctl(&project, "run job").stdout, "ran job\n");
    host.wait_log("version 2");
    assert_eq!(next_run(&host), first);
    assert_contains(ctl(&project, "run other").stderr, &["other is not a scheduled command"]);

    ctl(project.manifest(&version(2, "cron = '0 3 29 2 *', zone = 'asia/tokyo'")), "reload");
    assert_contains(next_run(&host).to_string(), &["-02-28T18:00:00"]);
    for printed in [project.output(&["check"]), project.output(&["check", "--json"]), ctl(&project, "status")] {
        assert_contains(printed.stdout, &["-02-28T18:00:00"]);
    }
    assert_eq!(ctl(&project, "stop").code, 0);
    assert_eq!(next_run(&host), Value::Null);
    assert_contains(ctl(&project, "run job").stderr, &["job is not started"]);
}

#[test]
fn without_schedules_a_command_runs_only_when_it_is_asked_to() {
    let project = project!("{}", manifest("command", "error no luck", "schedule.every = '1ms'"));
    let host = project.run_with(&["--no-schedules"]);
    host.wait_event("system_ready");
    assert_eq!((next_run(&host), ctl(&project, "run job").code), (Value::Null, 1));
    host.wait_event("schedule_finished job");
    assert_eq!(host.events_like("schedule_finished").len(), 1);
}

#[test]
fn a_job_starts_only_what_it_uses_beside_the_running_system_and_its_outcome_is_the_exit_status() {
    let [admin, api, web] = [(); 3].map(|()| cotillion_test_support::free_port());
    let project = project!(
        "admin = {{ listen = '127.0.0.1:{admin}', control = 'control.sock' }}
        shutdown.flip-window = '1h'
        listeners.web = {{ listen = '127.0.0.1:{web}', routes = [{{ to = 'api' }}] }}
        [components]
        store = {{ wasm = 'builtin:keyvalue' }}
        idle = {{ wasm = 'scripted.wasm' }}
        api = {{ wasm = 'scripted.wasm', uses = ['store'], listen = '127.0.0.1:{api}' }}
        report = {{ wasm = 'standard_only.wasm', uses = ['api', 'store'], config = {{ bucket = 'b', visit = 'v' }}, schedule.every = '1h' }}
        failing = {{ wasm = 'command.wasm', args = ['exit 3'], schedule.every = '1h' }}
        once = {{ wasm = 'async_command.wasm', args = ['say'] }}"
    );
    let _running = project.start();
    for (job, code, started) in
        [("report", 0, &["store", "api", "report"][..]), ("failing", 1, &["failing"]), ("once", 0, &["once"])]
    {
        let mut host = project.run_with(&["--job", job]);
        assert_eq!(host.wait_exit(), code);
        assert_eq!(host.names("component_start_succeeded"), started);
        assert_eq!((host.names("schedule_finished"), host.names("listening")), (vec![job.to_owned()], vec![]));
    }
    for (job, cause) in [("idle", "idle is not a command"), ("nobody", "no component named nobody")] {
        assert_contains(project.output(&["run", "--job", job]).stderr, &[cause]);
    }
}
