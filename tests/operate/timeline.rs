use cotillion_test_support::{Signal, project};

use crate::succeed;

/// Each bar's class and tooltip, from the top.
fn bars(svg: &str) -> Vec<String> {
    let bar = |row: &str| {
        let (class, rest) = row.split_once('"').unwrap();
        format!("{} [{class}]", rest.split_once("<title>").unwrap().1.split_once("</title>").unwrap().0.trim())
    };
    svg.split("<g class=\"").skip(1).map(bar).collect()
}

#[test]
fn it_has_a_bar_for_each_component_and_phase_and_marks_failures_and_the_critical_path() {
    let project = project!(
        r#"
        system.order = ["db", ["slow", "quick"]]
        shutdown.flip-window = 50

        [components.db]
        wasm = "scripted.wasm"
        config.stop = "error <script>&"

        [components.slow]
        wasm = "scripted.wasm"
        allow.read."/gates" = "gates"
        config = {{ start = "gate start", stop = "gate stop" }}

        [components.quick]
        wasm = "plain.wasm"
        "#
    );
    let mut host = project.run_with(&["--timeline", "chart.svg"]);
    host.wait_event("component_start_succeeded quick");
    project.open_gate("start");
    host.wait_event("system_ready");
    host.signal(Signal::TERM);
    host.wait_event("component_stop_succeeded quick");
    project.open_gate("stop");
    assert_eq!(host.wait_exit(), 1);

    assert_eq!(
        bars(&project.read("chart.svg")),
        [
            "db [component critical]",
            "slow [component critical]",
            "quick [component]",
            "flip window [phase critical]",
            "slow [component critical]",
            "quick [component]",
            "db: &lt;script&gt;&amp; [failed critical]",
        ]
    );
}

#[test]
fn an_exit_after_a_stop_keeps_the_stop_that_did_the_work() {
    let project = project!("admin.control = 'control.sock'\ncomponents.a.wasm = 'plain.wasm'");
    let mut host = project.run_with(&["--timeline", "chart.svg"]);
    host.wait_event("system_ready");
    succeed(&project, &["ctl", "restart", "a"]);
    succeed(&project, &["ctl", "stop"]);
    assert_eq!(host.stop(), 0);
    assert_eq!(bars(&project.read("chart.svg")), ["a [component critical]"; 2]);
}
