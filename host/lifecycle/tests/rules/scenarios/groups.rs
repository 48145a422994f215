//! Parallel groups (rules 3 and 22 to 24).

use super::{G1, G2};

scenarios! {
    a_group_starts_as_one_step: G1, "all start=gate",
        "start; release P; executing E,S; release S; executing E; release E; executing H; release H; gives ok";
    a_group_stops_as_one_step: G1, "all stop=gate",
        "start; stop; executing H; release H; executing E,S; release E; executing S; release S; executing P;
        release P; gives ok | ok";
    a_branch_starts_in_sequence: G2, "all start=gate",
        "start; release P; executing M,S; release M; executing E,S; release S; release E; executing H";
    a_branch_stops_backwards: G2, "all stop=gate",
        "start; stop; release H; executing E,S; release E; executing M,S; release S; release M; executing P";
    groups_nest: "[P,[[M,[E,S]],U],H]", "all start=gate",
        "start; release P; executing M,U; release M; executing E,S,U; release E; release S; release U; executing H";
    a_branch_never_sees_its_siblings: "[P,[[M,E],[S,U]],H]", "",
        "start; map P,M,E,S,U,H; sees M P; sees E P,M; sees U P,S; sees H P,M,E,S,U";
    the_siblings_of_a_failed_branch_run_to_their_ends: G1, "P start=gate; S start=gate; E start=err",
        "start; release P; gives pending; release S; gives Component: E broke;
        => START.init up(P) start.init(E) start.init(S) start.fail(E) start.ok(S) start.skip(H,failure) START.fail
           STOP.init stop.skip(H,failure) stop.skip(E,failure) down(S) down(P) STOP.ok";
    a_failed_branch_skips_its_own_rest_at_once: G2, "M start=err; S start=gate",
        "start; => START.init up(P) start.init(M) start.init(S) start.fail(M) start.skip(E,failure)";
    one_failed_stop_is_passed_on_as_it_is: G1, "E stop=err",
        "start; forget; stop; gives ok | Component: E broke; calls stop H, stop E, stop S;
        => STOP.init down(H) stop.init(E) stop.init(S) stop.fail(E) stop.ok(S) stop.skip(P,failure) STOP.fail";
    several_failed_stops_make_an_aggregate: G1, "E stop=err; S stop=err",
        "start; forget; stop; calls stop H, stop E, stop S;
        gives ok | Aggregate: The components emailListener and smsListener failed to stop
            [Component: E broke] [Component: S broke];
        => STOP.init down(H) stop.init(E) stop.init(S) stop.fail(E) stop.fail(S) stop.skip(P,failure) STOP.fail";
    an_inner_aggregate_stays_one_element: "[[[[E,S]],U]]", "all start=gate",
        "start; reject U; reject S; reject E;
        gives Aggregate: The components emailListener, smsListener and pushListener failed to start
            [Aggregate: The components emailListener and smsListener failed to start
                [Component: E broke] [Component: S broke]]
            [Component: U broke]";
    a_start_timeout_names_all_in_flight: G1, "E abortable start=gate; S abortable start=gate; system start-limit=10",
        "start; pass 10; yield E; yield S; calls start P, start E, start S, stop P;
        gives Timeout: The start timed out after 10ms waiting for emailListener and smsListener to start;
        => START.init up(P) start.init(E) start.init(S) STOP.init start.abort(E,timeout) start.abort(S,timeout)
           start.skip(H,timeout) START.fail stop.skip(H,timeout) stop.skip(S,abort) stop.skip(E,abort) down(P) STOP.ok";
    a_stop_outranks_an_earlier_failed_branch: G1, "E start=err; S start=gate",
        "start; stop; release S; gives Abort: The start was aborted while waiting for smsListener to start | ok;
        => START.init up(P) start.init(E) start.init(S) start.fail(E) STOP.init start.ok(S) start.skip(H,abort)
           stop.skip(H,abort) stop.skip(E,failure) down(S) down(P) STOP.ok";
    the_siblings_of_a_failed_stop_run_to_their_ends: G2, "S stop=err; E stop=gate",
        "start; forget; stop; release E; gives ok | Component: S broke;
        => STOP.init down(H) stop.init(E) stop.init(S) stop.fail(S) stop.ok(E) down(M) stop.skip(P,failure) STOP.fail";
    a_group_that_is_skipped_is_listed_in_declared_order: G2, "H stop=err",
        "start; forget; stop;
        => STOP.init stop.init(H) stop.fail(H)
           stop.skip(M,failure) stop.skip(E,failure) stop.skip(S,failure) stop.skip(P,failure) STOP.fail";
    a_stop_timeout_names_all_in_flight: G2, "E stop=hang; S stop=hang; system stop-limit=20",
        "start; forget; stop; pass 20;
        gives ok | Timeout: The stop timed out after 20ms waiting for emailListener and smsListener to stop;
        => STOP.init down(H) stop.init(E) stop.init(S) stop.fail(E) stop.fail(S)
           stop.skip(M,timeout) stop.skip(P,timeout) STOP.fail";
}
