//! Where the rules are not Cotillion's.

use super::G2;

scenarios! {
    a_start_during_a_stop_waits_for_it: "[P]", "P stop=gate",
        "start; stop; start; release P; gives ok | ok | ok; => BOOT(P) HALT(P) BOOT(P)";
    a_start_after_a_failed_stop_is_refused: "[P]", "P stop=gate",
        "start; stop; reject P; forget; start; =>; stop; release P; start;
        gives ok | Component: P broke
            | Host: The system cannot start: its last stop failed, and a stop must succeed first | ok | ok";
    a_stop_cancels_the_second_half_of_a_restart: "[P]", "P stop=gate",
        "start; restart; stop; release P; gives ok | Abort: The start was aborted | ok; => BOOT(P) HALT(P)";
    a_report_from_an_earlier_run_is_ignored: "[P]", "",
        "start; restart; report-first P; => BOOT(P) HALT(P) BOOT(P)";
    an_abortable_start_is_killed_after_its_grace: "[P,E,H]", "E abortable start=hang",
        "start; stop; pass 499; executing E; pass 1;
        gives Abort: The start was aborted while waiting for emailListener to start | ok;
        => START.init up(P) start.init(E) STOP.init start.abort(E,abort) start.skip(H,abort)
           stop.skip(H,abort) stop.skip(E,abort) down(P) STOP.ok";
    the_next_stop_waits_for_one_that_timed_out: "[P,H]", "H stop=gate; system stop-limit=10",
        "start; forget; stop; pass 10; calls stop H; forget; stop; release H; calls stop P; => HALT(H,P)";
    the_next_stop_takes_a_late_result: "[P,H]", "H stop=gate; system stop-limit=10",
        "start; stop; pass 10; release H; forget; stop; calls stop P; => HALT(H,P)";
    an_exit_carries_on_past_a_failed_stop: "[P,E,H]", "E stop=hang stop-limit=10; P stop=gate",
        "start; exit; pass 10; executing P; release P;
        gives ok | Timeout: The component emailListener timed out after 10ms while stopping;
        => BOOT(P,E,H) STOP.init down(H) stop.init(E) stop.fail(E) down(P) STOP.fail";
    running_members_of_groups_are_skipped_too: G2, "",
        "start; forget; start;
        => START.init start.skip(P,started) start.skip(M,started) start.skip(E,started) start.skip(S,started)
           start.skip(H,started) START.ok";
}
