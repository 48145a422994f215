//! Starting and stopping (rules 1 to 12).

scenarios! {
    an_empty_system_starts_and_stops: "[]", "",
        "start; stop; map; => START.init START.ok STOP.init STOP.ok";
    each_start_waits_for_the_one_before: "[P,E,H]", "all start=gate stop=none",
        "start; executing P; release P; executing E; release E; executing H; gives pending; release H; gives ok";
    each_stop_waits_for_the_one_after: "[P,E,H]", "all stop=gate",
        "start; stop; executing H; release H; executing E; release E; executing P; release P; gives ok | ok;
        calls start P, start E, start H, stop H, stop E, stop P";
    a_component_with_no_start_is_stopped: "[P,M,H]", "M start=none",
        "start; stop; calls start P, start H, stop H, stop M, stop P";
    a_second_start_joins_the_first: "[P]", "P start=gate",
        "start; start; release P; calls start P; same-map true; => BOOT(P)";
    a_start_after_a_stop_is_a_new_one: "[P]", "",
        "start; stop; start; calls start P, stop P, start P; same-map false";
    a_second_stop_has_nothing_to_do: "[P]", "",
        "start; stop; stop; calls start P, stop P; => BOOT(P) HALT(P) STOP.init stop.skip(P,stopped) STOP.ok";
    a_second_stop_joins_the_first: "[P]", "P stop=gate",
        "start; stop; stop; release P; calls start P, stop P; gives ok | ok | ok; => BOOT(P) HALT(P)";
    a_stop_may_come_before_any_start: "[P]", "P start=gate stop=none",
        "stop; start; release P; gives ok | ok; => STOP.init stop.skip(P,stopped) STOP.ok BOOT(P)";
    an_idle_stop_skips_in_reverse: "[P,H]", "",
        "stop; => STOP.init stop.skip(H,stopped) stop.skip(P,stopped) STOP.ok";
    a_missing_start_is_skipped_at_its_turn: "[P,M,H]", "M start=none",
        "start; => START.init up(P) start.skip(M,missing) up(H) START.ok";
    a_missing_stop_is_skipped_at_its_turn: "[P,M]", "M stop=none",
        "start; stop; => BOOT(P,M) STOP.init stop.skip(M,missing) down(P) STOP.ok";
    a_running_component_is_not_started_again: "[P]", "",
        "start; start; => BOOT(P) START.init start.skip(P,started) START.ok";
    a_failed_start_skips_the_rest: "[P,E,H]", "all stop=none; E start=err",
        "start; gives Component: E broke; start.fail(E) has Component: E broke;
        => START.init up(P) start.init(E) start.fail(E) start.skip(H,failure) START.fail
           STOP.init stop.skip(H,failure) stop.skip(E,failure) stop.skip(P,missing) STOP.ok";
    a_failed_start_is_rolled_back_and_then_forgotten: "[P,E,H]", "E start=err",
        "start; stop; gives Component: E broke | ok;
        => START.init up(P) start.init(E) start.fail(E) start.skip(H,failure) START.fail
           STOP.init stop.skip(H,failure) stop.skip(E,failure) down(P) STOP.ok
           STOP.init stop.skip(H,stopped) stop.skip(E,stopped) stop.skip(P,stopped) STOP.ok";
    a_missing_start_that_is_not_reached_is_skipped_as_a_failure: "[P,E,M]", "all stop=none; E start=err; M start=none",
        "start; gives Component: E broke;
        => START.init up(P) start.init(E) start.fail(E) start.skip(M,failure) START.fail
           STOP.init stop.skip(M,failure) stop.skip(E,failure) stop.skip(P,missing) STOP.ok";
    a_failed_stop_halts: "[P,E]", "E stop=err",
        "start; stop; gives ok | Component: E broke; stop.fail(E) has Component: E broke;
        => BOOT(P,E) STOP.init stop.init(E) stop.fail(E) stop.skip(P,failure) STOP.fail";
    system_events_carry_its_name: "[P]", "",
        "start; stop; system orders";
    the_next_stop_calls_a_failed_stop_again: "[P,E]", "all stop=gate",
        "start; stop; reject E; stop; release E; release P; gives ok | Component: E broke | ok;
        => BOOT(P,E) STOP.init stop.init(E) stop.fail(E) stop.skip(P,failure) STOP.fail HALT(E,P)";
    a_restart_is_a_stop_and_a_start: "[P]", "",
        "start; restart; => BOOT(P) HALT(P) BOOT(P)";
    a_restart_starts_a_stopped_system: "[P]", "",
        "restart; => STOP.init stop.skip(P,stopped) STOP.ok BOOT(P)";
    a_rollback_has_a_fresh_stop_limit: "[P,E]", "E start=err; P stop=hang; system start-limit=20 stop-limit=60",
        "start; pass 59; gives pending; pass 1; gives Component: E broke;
        => START.init up(P) start.init(E) start.fail(E) START.fail
           STOP.init stop.skip(E,failure) stop.init(P) stop.fail(P) STOP.fail";
    a_restart_aborts_a_start: "[P,E]", "E abortable start=gate",
        "start; restart; yield E; release E;
        gives Abort: The start was aborted while waiting for emailListener to start | ok;
        => START.init up(P) start.init(E) STOP.init start.abort(E,abort) stop.skip(E,abort) down(P) STOP.ok BOOT(P,E)";
    restarts_join_a_stop_and_each_other: "[P]", "P stop=gate",
        "start; stop; restart; restart; release P; gives ok | ok | ok | ok; => BOOT(P) HALT(P) BOOT(P)";
    a_restart_joins_the_second_half_of_another: "[P]", "P start=gate",
        "restart; forget; restart; release P; gives ok | ok; => start.ok(P) START.ok";
    empty_groups_are_passed_over: "[P,[],[[]],H]", "",
        "start; stop; => BOOT(P,H) HALT(H,P)";
    the_next_stop_carries_on_from_a_halt: "[P,E,H]", "E stop=gate",
        "start; stop; reject E; stop; release E;
        => BOOT(P,E,H) STOP.init down(H) stop.init(E) stop.fail(E) stop.skip(P,failure) STOP.fail
           STOP.init stop.skip(H,stopped) down(E) down(P) STOP.ok";
    a_panic_fails_a_start: "[P]", "P start=panic",
        "start; gives Trap: The component panicked: P panicked";
}
