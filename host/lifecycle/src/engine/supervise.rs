//! What follows the failure of a running instance (rules 25 to 27).

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::drain::requests_in_flight;
use super::start::Request;
use super::{Engine, Phase, State};
use crate::member::{self, Member, NotStarted, Role, Stage, Standing, Tenure, Terms};
use crate::{Activity, Cause, Context, Error, ErrorKind, EventKind, OnFailure, Signal};

enum Remedy {
    None,
    FailStart,
    FailReload(Signal),
    Replace(Replacement),
    RestartSystem(Duration),
    Exit,
    GiveUp,
}

#[derive(Clone, Copy)]
struct Replacement {
    /// None if it is made at once, and is not counted.
    backoff: Option<Duration>,
    with_dependents: bool,
}

impl Engine {
    pub fn report(self: &Arc<Self>, member: &Arc<Member>, context: &Context, error: Error, cause: Cause) {
        self.change(|state| match self.hear(state, member, context, &error, cause) {
            Remedy::None | Remedy::Replace(_) => {}
            Remedy::FailStart => {
                if let Phase::Starting(start) = &state.phase {
                    start.fail(error);
                }
            }
            Remedy::FailReload(reload) => reload.fire(error),
            Remedy::RestartSystem(delay) => self.restart_system(state, member, delay),
            Remedy::Exit => self.exit_for(state, member, error),
            Remedy::GiveUp => self.give_up(state, member, &error),
        });
    }

    /// Does all that a report means for the component itself, in one edit: its callers must not see
    /// it dead before they see that a replacement is coming.
    fn hear(
        self: &Arc<Self>,
        system: &State,
        member: &Arc<Member>,
        context: &Context,
        error: &Error,
        cause: Cause,
    ) -> Remedy {
        let mut state = member.edit();
        let Some(seat) = state.seat(context) else { return Remedy::None };
        let (standing, uptime, stopping) = (seat.standing, seat.since.elapsed(), seat.stop.is_some());
        let died = matches!(cause, Cause::Died | Cause::DiedInCall);
        if cause == Cause::Contained {
            state.last_error = Some(error.clone());
            member.queue(EventKind::ComponentFailed { error: error.clone() });
            return Remedy::None;
        }
        if died {
            context.0.died.fire(error.clone());
        }
        context.0.failed.fire(error.clone());
        let Some(tenure) = state.tenure.clone().filter(|_| standing != Standing::Starting) else { return Remedy::None };
        if cause != Cause::Stale && (died || !matches!(state.role, Role::Superseded)) {
            state.last_error = Some(error.clone());
            member.queue(EventKind::ComponentFailed { error: error.clone() });
        }
        if standing == Standing::Condemned || stopping {
            return Remedy::None;
        }

        let remedy = choose(system, member, &mut state, &tenure, cause, |state| {
            state.failures.count(context.instance(), uptime)
        });
        let replacement = if let Remedy::Replace(replacement) = remedy { Some(replacement) } else { None };
        let given_up = matches!(remedy, Remedy::GiveUp) && !member.options.critical;
        if replacement.is_some() || given_up || died {
            if let Some(seat) = state.seat(context) {
                seat.standing = Standing::Condemned;
            }
            state.replacing += u32::from(replacement.is_some());
            let (engine, member, context, repair) =
                (self.clone(), member.clone(), context.clone(), member.repairs.token());
            tenure.run.clone().spawn(async move {
                let Some(replacement) = replacement else {
                    dismiss(&member, &context, &tenure).await;
                    return drop(repair);
                };
                engine.replace(&member, context, &tenure, replacement).await;
                member.edit().replacing -= 1;
                drop(repair);
                if member.options.on_failure == OnFailure::RestartDependents {
                    engine.resume_when_free(&tenure.run).await;
                }
            });
        }
        remedy
    }

    /// Replaces one instance, trying until a replacement is up, the limit is spent or a stop comes.
    async fn replace(
        self: &Arc<Self>,
        member: &Arc<Member>,
        failed: Context,
        tenure: &Tenure,
        replacement: Replacement,
    ) {
        let (began, index, run) = (Instant::now(), failed.instance(), &tenure.run);
        let mut backoff = replacement.backoff;
        let interrupt =
            |backoff: Option<Duration>| if backoff.is_some() { &tenure.no_retries } else { &tenure.no_repairs };
        if replacement.with_dependents {
            self.suspend_dependents(member, tenure).await;
        }
        if interrupt(backoff).has_fired() {
            return;
        }
        dismiss(member, &failed, tenure).await;
        drop(failed);
        loop {
            let interrupt = interrupt(backoff);
            if let Some(delay) = backoff {
                _ = interrupt.unless_fired(sleep(delay)).await;
            }
            if interrupt.has_fired() {
                return;
            }
            let layout = self.tree().layout.clone();
            let error =
                match member.start_replacement(index, &Terms { run, layout: &layout, interrupt, late: true }).await {
                    Ok(()) => return member.restarted(began),
                    Err(NotStarted::Aborted) => return,
                    Err(NotStarted::Failed(error)) => error,
                };
            member.failed(error.clone());
            backoff = member.edit().failures.count(index, Duration::ZERO);
            if backoff.is_none() {
                if !tenure.no_retries.has_fired() {
                    self.change(|state| self.give_up(state, member, &error));
                }
                return;
            }
        }
    }

    pub(super) fn restart_system(self: &Arc<Self>, state: &mut State, member: &Arc<Member>, delay: Duration) {
        self.ensure_stop(state, "restart").bound(true);
        state.next.get_or_insert_with(|| Request::recovery(member, delay));
    }

    pub(super) fn exit_for(self: &Arc<Self>, state: &mut State, member: &Member, error: Error) {
        self.begin_exit(state, &format!("{} failed", member.name), Some(error));
    }

    pub(super) fn give_up(self: &Arc<Self>, state: &mut State, member: &Arc<Member>, error: &Error) {
        let message = format!("The component {} failed again after its last allowed restart: {error}", member.name);
        let error = Error::new(ErrorKind::Host, message);
        member.edit().last_error = Some(error.clone());
        if member.options.critical && state.tree.holds(member) {
            self.exit_for(state, member, error);
        }
    }
}

/// `count` counts the failure, and gives its backoff unless the limit is spent.
fn choose(
    system: &State,
    member: &Member,
    state: &mut member::State,
    tenure: &Tenure,
    cause: Cause,
    count: impl FnOnce(&mut member::State) -> Option<Duration>,
) -> Remedy {
    match &state.role {
        Role::Candidate(reload) => return Remedy::FailReload(reload.clone()),
        Role::Current if state.stage == Stage::Running => {}
        _ => return Remedy::None,
    }
    let policy = if cause == Cause::Stale { OnFailure::Restart } else { member.options.on_failure };
    let replaces = matches!(policy, OnFailure::Restart | OnFailure::RestartDependents);
    let counted = !matches!(cause, Cause::DiedInCall | Cause::Stale);

    if matches!(system.phase, Phase::Starting(_)) && cause != Cause::Stale {
        // Listeners open before the start has ended, and a client must not be able to fail it.
        let by_client = !counted && requests_in_flight(&system.tree.members) > 0;
        if !(replaces && by_client) {
            return Remedy::FailStart;
        }
    }
    let too_late = if replaces && !counted { &tenure.no_repairs } else { &tenure.no_retries };
    match policy {
        _ if too_late.has_fired() => return Remedy::None,
        OnFailure::Ignore => return Remedy::None,
        OnFailure::Exit => return Remedy::Exit,
        OnFailure::Restart | OnFailure::RestartDependents | OnFailure::RestartSystem => {}
    }
    let backoff = if counted { count(state) } else { None };
    if counted && backoff.is_none() {
        Remedy::GiveUp
    } else if replaces {
        Remedy::Replace(Replacement { backoff, with_dependents: policy == OnFailure::RestartDependents })
    } else {
        Remedy::RestartSystem(backoff.unwrap_or_default())
    }
}

/// Stops a failed instance if it lives, and kills what is left.
async fn dismiss(member: &Member, context: &Context, tenure: &Tenure) {
    let _wait = member.common.waits.begin(&member.name, Activity::Stop);
    if let Err(error) = member.dismiss(std::slice::from_ref(context), &tenure.run).await {
        member.failed(error);
    }
}
