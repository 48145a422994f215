//! Reports, with no policy (rules 25 and 26).

scenarios! {
    a_report_stops_nothing: "[P,H]", "",
        "start; report P; failed(P) has Component: P reported; calls start P, start H; => BOOT(P,H) failed(P)";
    each_report_is_an_event: "[P]", "",
        "start; report P; report P; => BOOT(P) failed(P) failed(P)";
    a_listener_may_restart_on_a_failure: "[P,H]", "",
        "on failed(P) restart; start; report P; => BOOT(P,H) failed(P) HALT(H,P) BOOT(P,H)";
    a_report_after_the_stop_is_ignored: "[P]", "",
        "start; stop; report P; => BOOT(P) HALT(P)";
    a_report_from_a_running_component_fails_the_start: "[P,E,H]", "all start=gate",
        "start; release P; report P; gives pending; release E; gives Component: P reported;
        START.fail has Component: P reported;
        => START.init up(P) start.init(E) failed(P) start.ok(E) start.skip(H,failure) START.fail
           STOP.init stop.skip(H,failure) down(E) down(P) STOP.ok";
    a_report_during_its_own_start_fails_that_start: "[P,H]", "P start=gate",
        "start; report P; gives Component: P reported; start.fail(P) has Component: P reported;
        => START.init start.init(P) start.fail(P) start.skip(H,failure) START.fail
           STOP.init stop.skip(H,failure) stop.skip(P,failure) STOP.ok";
    reports_are_heard_until_the_stop_has_ended: "[P,E]", "all stop=gate",
        "start; stop; report P; report E; release E; report E; release P;
        => BOOT(P,E) STOP.init stop.init(E) failed(P) failed(E) stop.ok(E) down(P) STOP.ok";
    a_report_outranks_a_later_error: "[P,E]", "E start=gate",
        "start; report P; report P; reject E; gives Component: P reported;
        => START.init up(P) start.init(E) failed(P) failed(P) start.fail(E) START.fail
           STOP.init stop.skip(E,failure) down(P) STOP.ok";
}
