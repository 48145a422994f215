//! A system of components that do as they are told, and a record of what it did.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use cotillion_lifecycle::{
    Backoff, BoxError, Cause, Component, Context, Error, Event, Hook, OnFailure, OnStopFailure, Operation, Step,
    System, Timeouts,
};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::notation::{self, expand, name, token};

pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Lets everything happen that takes no time.
pub async fn settle() {
    for _ in 0..200 {
        tokio::task::yield_now().await;
    }
}

/// Lets this many milliseconds pass.
pub async fn pass(count: u64) {
    sleep(ms(count)).await;
    settle().await;
}

/// `ok`, `pending` or the error's message. Once it is not pending, do not ask again.
pub fn outcome<T>(operation: &mut Operation<T>) -> String {
    match operation.now_or_never() {
        None => "pending".into(),
        Some(Ok(_)) => "ok".into(),
        Some(Err(error)) => error.to_string(),
    }
}

/// An instance is known by its letter, then `#INDEX` unless it is the first, then a `'` for each reload.
#[derive(Default)]
struct World {
    /// By who and what: see [`Rig::set`].
    settings: HashMap<(String, String), String>,
    contexts: BTreeMap<String, Vec<Context>>,
    gates: HashMap<String, oneshot::Sender<Result<(), BoxError>>>,
    executing: BTreeSet<String>,
    calls: Vec<String>,
    events: Vec<Event>,
    events_read: usize,
    reloads: usize,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<World>>);

impl Shared {
    fn setting(&self, who: &str, key: &str) -> Option<String> {
        let settings = &self.0.lock().settings;
        let candidates = if who == "system" { vec![who] } else { vec![who, &who[..1], "all"] };
        candidates.into_iter().find_map(|who| settings.get(&(who.to_owned(), key.to_owned())).cloned())
    }

    fn duration(&self, who: &str, key: &str) -> Option<Duration> {
        self.setting(who, key).map(|count| ms(count.parse().unwrap()))
    }

    fn timeouts(&self, who: &str) -> Timeouts {
        Timeouts { start: self.duration(who, "start-limit"), stop: self.duration(who, "stop-limit") }
    }

    async fn act(self, who: String, verb: &str) -> Result<(), BoxError> {
        struct Executing(Shared, String);
        impl Drop for Executing {
            fn drop(&mut self) {
                self.0.0.lock().executing.remove(&self.1);
            }
        }
        self.0.lock().calls.push(format!("{verb} {who}"));
        self.0.lock().executing.insert(who.clone());
        let _executing = Executing(self.clone(), who.clone());
        match self.setting(&who, verb).as_deref() {
            None | Some("ok") => Ok(()),
            Some("err") => Err(format!("{who} broke").into()),
            Some("panic") => panic!("{who} panicked"),
            Some("hang") => pending().await,
            Some("gate") => {
                let (gate, opened) = oneshot::channel();
                self.0.lock().gates.insert(who, gate);
                opened.await?
            }
            Some(count) => {
                sleep(ms(count.parse().unwrap())).await;
                Ok(())
            }
        }
    }

    fn component(&self, letter: &str) -> Step {
        let version = "'".repeat(self.0.lock().reloads);
        let who = format!("{letter}{version}");
        let set = |key| self.setting(&who, key);
        let mut backoff = Backoff::new(ms(100), ms(1000));
        if let Some(limit) = set("restarts") {
            backoff = backoff.limit(limit.parse().unwrap(), self.duration(&who, "within"));
        }
        let component = Component::new(name(letter))
            .timeouts(self.timeouts(&who))
            .instances(set("instances").map_or(1, |count| count.parse().unwrap()))
            .abortable(set("abortable").is_some())
            .critical(set("optional").is_none())
            .stop_first(set("stop-first").is_some())
            .backoff(backoff)
            .on_failure(match set("policy").as_deref() {
                Some("restart") => OnFailure::Restart,
                Some("dependents") => OnFailure::RestartDependents,
                Some("system") => OnFailure::RestartSystem,
                Some("exit") => OnFailure::Exit,
                _ => OnFailure::Ignore,
            });

        let (starter, stopper, letter) = (self.clone(), self.clone(), letter.to_owned());
        let has = |verb| set(verb).is_none_or(|how| how != "none");
        if !has("start") {
            let who = who.clone();
            return component.stop(move |_| stopper.clone().act(who.clone(), "stop")).into();
        }
        let component = component.start(move |context| {
            let index = if context.instance() == 0 { String::new() } else { format!("#{}", context.instance()) };
            starter.clone().start(format!("{letter}{index}{version}"), context)
        });
        if !has("stop") {
            return component.into();
        }
        component.stop(move |who| stopper.clone().act(String::clone(&who), "stop")).into()
    }

    async fn start(self, who: String, context: Context) -> Result<String, BoxError> {
        self.0.lock().contexts.entry(who.clone()).or_default().push(context.clone());
        for letter in self.setting(&who, "uses").unwrap_or_default().split_terminator(',') {
            context.depend_on(name(letter));
        }
        if self.setting(&who, "warm").is_some() {
            let (shared, who) = (self.clone(), who.clone());
            let hook = Hook::new(cotillion_lifecycle::HookKind::Warmup, "warm");
            context.register(hook, move |_| {
                shared.clone().act(who.clone(), "warm").map(|done| Ok(done.map(|()| None)?))
            })?;
        }
        self.act(who.clone(), "start").await?;
        Ok(who)
    }
}

pub struct Rig {
    pub system: System,
    shared: Shared,
}

impl Rig {
    pub fn new(order: &str, settings: &str) -> Self {
        let shared = Shared::default();
        set(&shared, settings);
        let mut builder = System::builder()
            .name("orders")
            .step(notation::steps(order, |letter| shared.component(letter)))
            .timeouts(shared.timeouts("system"))
            .flip_window(shared.duration("system", "flip").unwrap_or_default())
            .ready_passes(shared.setting("system", "passes").map_or(1, |count| count.parse().unwrap()));
        if shared.setting("system", "halt").is_some() {
            builder = builder.on_stop_failure(OnStopFailure::Halt);
        }
        let (system, recorder) = (builder.build().unwrap(), shared.clone());
        system.listen(move |event| recorder.0.lock().events.push(event.clone()));
        Self { system, shared }
    }

    /// Started, with the events and calls of that forgotten.
    pub async fn started(order: &str, settings: &str) -> Self {
        let rig = Self::new(order, settings);
        rig.system.start().await.unwrap();
        rig.system.warmed().await.unwrap();
        rig.forget();
        rig
    }

    /// Takes `WHO KEY[=VALUE]…; …`, where WHO is an instance, a letter, `all` or `system`.
    ///
    /// `start`, `stop` and `warm` are each `ok`, `err`, `panic`, `hang`, `gate`, a time in ms, or
    /// `none` for no such function. They may be changed at any time.
    pub fn set(&self, settings: &str) {
        set(&self.shared, settings);
    }

    /// Reloads, with new versions of the `changed` letters. The commit is recorded as a call.
    pub fn reload(&self, order: &str, changed: &str) -> Operation<()> {
        self.shared.0.lock().reloads += 1;
        let step = |letter: &str| match changed.contains(letter) {
            true => self.shared.component(letter),
            false => Component::keep(name(letter)).into(),
        };
        let shared = self.shared.clone();
        self.system.reload(notation::steps(order, step), move || shared.0.lock().calls.push("commit".into()))
    }

    /// Those of every start of this instance, oldest first.
    pub fn contexts(&self, who: &str) -> Vec<Context> {
        self.shared.0.lock().contexts[who].clone()
    }

    pub fn context(&self, who: &str) -> Context {
        self.contexts(who).pop().unwrap()
    }

    /// Registers a hook that does what the setting of its name says.
    pub fn register(&self, who: &str, hook: Hook, verb: &'static str) {
        let (shared, owner) = (self.shared.clone(), who.to_owned());
        let run =
            move |_| shared.clone().act(owner.clone(), verb).map(move |done| Ok(done.map(|()| Some(verb.to_owned()))?));
        self.context(who).register(hook, run).unwrap();
    }

    pub async fn report(&self, who: &str, cause: Cause) {
        self.context(who).report(Error::from(format!("{who} reported")), cause);
        settle().await;
    }

    /// Ends a gated call.
    pub async fn finish(&self, who: &str, result: Result<(), BoxError>) {
        let gate = self.shared.0.lock().gates.remove(who);
        assert!(gate.is_some_and(|gate| gate.send(result).is_ok()), "{who} is not at a gate");
        settle().await;
    }

    pub async fn release(&self, who: &str) {
        self.finish(who, Ok(())).await;
    }

    /// The instances whose code is executing, as `E,S`.
    pub fn executing(&self) -> String {
        Vec::from_iter(self.shared.0.lock().executing.iter().cloned()).join(",")
    }

    /// The calls since this was last asked, as `start P, start E`.
    pub fn calls(&self) -> String {
        std::mem::take(&mut self.shared.0.lock().calls).join(", ")
    }

    pub fn history(&self) -> Vec<Event> {
        self.shared.0.lock().events.clone()
    }

    /// The error of the last event that is written so.
    pub fn error_of(&self, wanted: &str) -> Error {
        let event = self.history().into_iter().rfind(|event| token(event).is_some_and(|token| token == wanted));
        notation::error(&event.unwrap_or_else(|| panic!("no {wanted}"))).unwrap().clone()
    }

    pub fn forget(&self) {
        let mut world = self.shared.0.lock();
        world.events_read = world.events.len();
        world.calls.clear();
    }

    /// Asserts the events since this was last called.
    #[track_caller]
    pub fn expect(&self, expected: &str) {
        let mut world = self.shared.0.lock();
        let tokens: Vec<_> = world.events[world.events_read..].iter().filter_map(token).collect();
        world.events_read = world.events.len();
        drop(world);
        assert_eq!(tokens.join(" "), expand(expected));
    }

    /// Each component's state, as `running, failed`.
    pub fn states(&self) -> String {
        let components = self.system.status().components;
        components.iter().map(|component| component.state.as_str()).collect::<Vec<_>>().join(", ")
    }
}

fn set(shared: &Shared, settings: &str) {
    for mut words in settings.split_terminator(';').map(str::split_whitespace) {
        let who = words.next().unwrap();
        for (key, value) in words.map(|word| word.split_once('=').unwrap_or((word, ""))) {
            shared.0.lock().settings.insert((who.to_owned(), key.to_owned()), value.to_owned());
        }
    }
}
