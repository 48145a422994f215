//! The limits of the system and of a component (rules 18 to 21).

scenarios! {
    one_limit_ends_a_hung_start_and_the_wait_for_it: "[P]", "P start=hang; system start-limit=10 stop-limit=10",
        "start; pass 20; gives Timeout: The start timed out after 10ms waiting for postgres to start;
        => START.init start.init(P) STOP.init start.fail(P) START.fail stop.skip(P,failure) STOP.fail";
    one_limit_ends_a_hung_stop: "[P]", "P stop=hang; system start-limit=10 stop-limit=10",
        "start; stop; pass 10; gives ok | Timeout: The stop timed out after 10ms waiting for postgres to stop";
    the_start_limit_acts_as_a_stop: "[P,E,H]", "E abortable start=gate; system start-limit=10",
        "start; pass 10; signal E Timeout: The start timed out after 10ms waiting for emailListener to start;
        yield E; gives Timeout: The start timed out after 10ms waiting for emailListener to start;
        START.fail has Timeout: The start timed out after 10ms waiting for emailListener to start;
        => START.init up(P) start.init(E) STOP.init start.abort(E,timeout) start.skip(H,timeout) START.fail
           stop.skip(H,timeout) stop.skip(E,abort) down(P) STOP.ok";
    both_limits_can_run_out_on_one_start: "[P,E,H]", "E start=hang; system start-limit=10 stop-limit=10",
        "start; pass 20; gives Timeout: The start timed out after 10ms waiting for emailListener to start;
        start.fail(E) has Timeout: The stop timed out after 10ms waiting for emailListener to start;
        STOP.fail has Timeout: The stop timed out after 10ms waiting for emailListener to start;
        calls start P, start E;
        => START.init up(P) start.init(E) STOP.init start.fail(E) start.skip(H,timeout) START.fail
           stop.skip(H,timeout) stop.skip(E,failure) stop.skip(P,timeout) STOP.fail";
    the_stop_limit_skips_the_rest: "[P,E,H]", "E stop=hang; system stop-limit=10",
        "start; stop; pass 10; gives ok | Timeout: The stop timed out after 10ms waiting for emailListener to stop;
        stop.fail(E) has Timeout: The stop timed out after 10ms waiting for emailListener to stop;
        STOP.fail has Timeout: The stop timed out after 10ms waiting for emailListener to stop;
        => BOOT(P,E,H) STOP.init down(H) stop.init(E) stop.fail(E) stop.skip(P,timeout) STOP.fail";
    a_restart_whose_stop_times_out_does_not_start: "[P,H]", "H stop=hang; system stop-limit=10",
        "start; restart; pass 10; gives ok | Timeout: The stop timed out after 10ms waiting for httpServer to stop;
        => BOOT(P,H) STOP.init stop.init(H) stop.fail(H) stop.skip(P,timeout) STOP.fail";
    a_restart_has_the_start_limit_afresh: "[P]", "P start=gate; system start-limit=10",
        "start; release P; restart; pass 10; release P;
        gives ok | Timeout: The start timed out after 10ms waiting for postgres to start;
        => BOOT(P) HALT(P) START.init start.init(P) STOP.init start.ok(P) START.fail down(P) STOP.ok";
    an_own_start_limit_is_a_plain_failure: "[P,E,H]", "E start=hang start-limit=10",
        "start; pass 10; gives Timeout: The component emailListener timed out after 10ms while starting;
        start.fail(E) has Timeout: The component emailListener timed out after 10ms while starting;
        START.fail has Timeout: The component emailListener timed out after 10ms while starting;
        => START.init up(P) start.init(E) start.fail(E) start.skip(H,failure) START.fail
           STOP.init stop.skip(H,failure) stop.skip(E,failure) down(P) STOP.ok";
    an_own_stop_limit_is_a_plain_failure: "[P,E,H]", "E stop=hang stop-limit=10",
        "start; stop; pass 10; gives ok | Timeout: The component emailListener timed out after 10ms while stopping;
        stop.fail(E) has Timeout: The component emailListener timed out after 10ms while stopping;
        STOP.fail has Timeout: The component emailListener timed out after 10ms while stopping;
        => BOOT(P,E,H) STOP.init down(H) stop.init(E) stop.fail(E) stop.skip(P,failure) STOP.fail";
    an_own_limit_signals_an_abortable_start: "[P,E]", "E abortable start=hang start-limit=10",
        "start; pass 10; signal E Timeout: The component emailListener timed out after 10ms while starting;
        pass 499; executing E; pass 1; gives Timeout: The component emailListener timed out after 10ms while starting";
    an_own_limit_signals_no_other: "[P,E]", "E start=hang start-limit=10",
        "start; pass 10; signal E unfired;
        gives Timeout: The component emailListener timed out after 10ms while starting";
    a_start_that_yields_to_its_own_limit_has_failed: "[P,E,H]", "E abortable start=gate start-limit=10",
        "start; pass 10; signal E Timeout: The component emailListener timed out after 10ms while starting;
        yield E; gives Timeout: The component emailListener timed out after 10ms while starting;
        => START.init up(P) start.init(E) start.fail(E) start.skip(H,failure) START.fail
           STOP.init stop.skip(H,failure) stop.skip(E,failure) down(P) STOP.ok";
    an_own_start_limit_that_is_shorter_wins: "[P,E,H]", "E start=hang start-limit=10; system start-limit=1000",
        "start; pass 10; gives Timeout: The component emailListener timed out after 10ms while starting;
        => START.init up(P) start.init(E) start.fail(E) start.skip(H,failure) START.fail
           STOP.init stop.skip(H,failure) stop.skip(E,failure) down(P) STOP.ok";
    a_system_start_limit_that_is_shorter_wins: "[P,E,H]", "E abortable start=gate start-limit=1000; system start-limit=10",
        "start; pass 10; signal E Timeout: The start timed out after 10ms waiting for emailListener to start;
        yield E; gives Timeout: The start timed out after 10ms waiting for emailListener to start;
        => START.init up(P) start.init(E) STOP.init start.abort(E,timeout) start.skip(H,timeout) START.fail
           stop.skip(H,timeout) stop.skip(E,abort) down(P) STOP.ok";
    a_system_stop_limit_that_is_shorter_wins: "[P,E]", "E stop=hang stop-limit=1000; system stop-limit=10",
        "start; stop; pass 10; gives ok | Timeout: The stop timed out after 10ms waiting for emailListener to stop;
        stop.fail(E) has Timeout: The stop timed out after 10ms waiting for emailListener to stop;
        calls start P, start E, stop E";
    a_start_that_timed_out_is_killed_before_the_rollback: "[P,E]", "E start=hang start-limit=10; P stop=gate",
        "start; executing E; pass 10; executing P";
}
