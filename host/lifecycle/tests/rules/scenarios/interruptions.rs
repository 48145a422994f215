//! Stopping during a start (rules 13 to 17).

scenarios! {
    an_abortable_start_gives_up_on_its_signal: "[P,E,H]", "all start=gate stop=gate; E abortable",
        "start; release P; stop; signal E Abort: The start was aborted while waiting for emailListener to start;
        yield E; gives pending | pending; release P;
        gives Abort: The start was aborted while waiting for emailListener to start | ok;
        => START.init up(P) start.init(E) STOP.init start.abort(E,abort) start.skip(H,abort)
           stop.skip(H,abort) stop.skip(E,abort) down(P) STOP.ok";
    any_error_after_the_signal_counts_as_aborted: "[P,E,H]", "all start=gate; E abortable",
        "start; release P; stop; reject E;
        gives Abort: The start was aborted while waiting for emailListener to start | ok;
        => START.init up(P) start.init(E) STOP.init start.abort(E,abort) start.skip(H,abort)
           stop.skip(H,abort) stop.skip(E,abort) down(P) STOP.ok";
    a_success_after_the_signal_is_stopped: "[P,E,H]", "all start=gate; E abortable",
        "start; release P; stop; release E;
        gives Abort: The start was aborted while waiting for emailListener to start | ok;
        => START.init up(P) start.init(E) STOP.init start.ok(E) start.skip(H,abort) stop.skip(H,abort)
           down(E) down(P) STOP.ok";
    a_start_that_is_not_abortable_is_awaited: "[P,E,H]", "all start=gate",
        "start; release P; stop; pass 3600000; signal E unfired; release E;
        gives Abort: The start was aborted while waiting for emailListener to start | ok;
        => START.init up(P) start.init(E) STOP.init start.ok(E) start.skip(H,abort) stop.skip(H,abort)
           down(E) down(P) STOP.ok";
    a_stop_from_a_listener_comes_before_the_next_step: "[P,E]", "",
        "on start.ok(P) stop; start; gives Abort: The start was aborted;
        => START.init up(P) STOP.init start.skip(E,abort) stop.skip(E,abort) down(P) STOP.ok";
    the_wait_for_a_start_counts_against_the_stop_limit: "[P,E,H]", "all start=gate; E start=hang; system stop-limit=10",
        "start; release P; stop; pass 10;
        gives Abort: The start was aborted while waiting for emailListener to start
            | Timeout: The stop timed out after 10ms waiting for emailListener to start;
        start.fail(E) has Timeout: The stop timed out after 10ms waiting for emailListener to start;
        STOP.fail has Timeout: The stop timed out after 10ms waiting for emailListener to start;
        calls start P, start E;
        => START.init up(P) start.init(E) STOP.init start.fail(E) start.skip(H,abort)
           stop.skip(H,abort) stop.skip(E,failure) stop.skip(P,timeout) STOP.fail";
    a_stop_outranks_a_later_report: "[P,E]", "E start=gate",
        "start; stop; report P; release E;
        gives Abort: The start was aborted while waiting for emailListener to start | ok;
        => START.init up(P) start.init(E) STOP.init failed(P) start.ok(E) down(E) down(P) STOP.ok";
    a_stop_during_the_last_start_still_aborts: "[P]", "P start=gate",
        "start; stop; release P; gives Abort: The start was aborted while waiting for postgres to start | ok;
        => START.init start.init(P) STOP.init start.ok(P) down(P) STOP.ok";
    a_stop_after_a_report_still_fires_the_signals: "[P,E,H]", "E abortable start=gate",
        "start; report P; signal E unfired; stop; yield E; gives Component: P reported | ok;
        => START.init up(P) start.init(E) failed(P) STOP.init start.abort(E,abort) start.skip(H,failure) START.fail
           stop.skip(H,failure) stop.skip(E,abort) down(P) STOP.ok";
    so_does_a_timeout: "[P,E]", "E abortable start=gate; system start-limit=10",
        "start; report P; pass 10; yield E; gives Component: P reported;
        => START.init up(P) start.init(E) failed(P) STOP.init start.abort(E,timeout) START.fail
           stop.skip(E,abort) down(P) STOP.ok";
}
