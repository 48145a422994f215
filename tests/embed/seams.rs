//! An embedder's own extension and native provider, with plain and async guests, through reloads, faults and overload.

use std::future::pending;
use std::sync::Arc;

use cotillion_lifecycle::{Hook, HookKind};
use cotillion_runtime::wasmtime::component::{HasSelf, Linker, bindgen};
use cotillion_runtime::{
    ComponentInfo, Extension, ExtensionState, Handle, Host, InstanceInfo, LoadError, Loader, Manifest, Provider,
    ReloadError, StoreData, wasmtime,
};
use cotillion_test_support::assert_contains;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::{loader, manifest, run};

bindgen!({ path: "../../tests/guests/asker/wit", world: "embedder" });

const GUESTS: [&str; 2] = ["asker", "async_asker"];

/// Numbers each instance's tickets, after its component's `config.prefix`.
struct Tickets;

struct Roll {
    prefix: Arc<String>,
    taken: u32,
}

impl Extension for Tickets {
    type Config = String;
    type State = Roll;

    fn provides(&self, interface: &str) -> bool {
        interface == "test:native/tickets"
    }

    fn link(&self, linker: &mut Linker<StoreData>, _: bool) -> wasmtime::Result<()> {
        test::native::tickets::add_to_linker::<_, HasSelf<Roll>>(linker, StoreData::state)
    }

    fn configure(&self, component: &ComponentInfo<'_>) -> Result<String, LoadError> {
        match component.settings.config.get("prefix").map_or("", |prefix| prefix.expose()) {
            prefix if prefix.len() <= 3 => Ok(prefix.to_owned()),
            _ => Err(LoadError::new("a prefix has at most 3 letters").key("config.prefix")),
        }
    }

    fn prepare(prefix: &Arc<String>, _: &InstanceInfo<'_>) -> wasmtime::Result<Roll> {
        Ok(Roll { prefix: prefix.clone(), taken: 0 })
    }
}

impl ExtensionState for Roll {}

impl test::native::tickets::Host for Roll {
    fn next(&mut self) -> String {
        self.taken += 1;
        format!("{}{}", self.prefix, self.taken)
    }
}

/// What the test shares with the provider.
struct Stage {
    journal: Mutex<Vec<String>>,
    /// Each `wait` adds a permit to this, and then takes one from the gate.
    entered: Semaphore,
    gate: Semaphore,
}

impl Stage {
    async fn has_entered(&self, calls: u32) {
        self.entered.acquire_many(calls).await.unwrap().forget();
    }
}

fn with_seams() -> (Loader, Arc<Stage>) {
    let stage = Arc::new(Stage { journal: Mutex::default(), entered: Semaphore::new(0), gate: Semaphore::new(0) });
    let shared = stage.clone();
    let oracle = Provider::new(move |context, mut config| {
        let (stage, answer) = (shared.clone(), config.remove("answer"));
        async move {
            let answer = answer.ok_or("config.answer is missing")?;
            if answer == "unwell" {
                context.register(Hook::new(HookKind::Readiness, "mood"), |_| async { Err("it is unwell".into()) })?;
            }
            stage.journal.lock().push(format!("start {answer}"));
            Ok((stage, answer))
        }
    })
    .stop(async |state| {
        state.0.journal.lock().push(format!("stop {}", state.1));
        Ok(())
    })
    .function("test:native/oracle@1.0.0", "ask", async |state, (question,): (String,)| {
        let (stage, answer) = &*state;
        match question.as_str() {
            "refuse" => return Err("no".to_owned()),
            "panic" => panic!("the oracle is broken"),
            "hang" => pending().await,
            "wait" => {
                stage.entered.add_permits(1);
                stage.gate.acquire().await.unwrap().forget();
            }
            _ => {}
        }
        Ok(answer.clone())
    });
    (loader().extension(Tickets).provider("oracle", oracle), stage)
}

fn system(guest: &str, oracle_keys: &str, guest_keys: &str) -> Manifest {
    manifest(&format!(
        "[components.oracle]
        wasm = 'builtin:oracle'
        {oracle_keys}
        [components.guest]
        wasm = '{guest}.wasm'
        {guest_keys}"
    ))
}

async fn start(manifest: Manifest) -> (Host, Arc<Handle>, Arc<Stage>) {
    let (loader, stage) = with_seams();
    let host = Host::new(loader.load(manifest).await.unwrap());
    let guest = host.system().start().await.unwrap().get::<Handle>("guest").unwrap();
    (host, guest, stage)
}

fn begin(guest: &Arc<Handle>, script: &'static str) -> impl Future<Output = String> + use<> {
    let guest = guest.clone();
    let task = tokio::spawn(async move { run(&guest, script).await.unwrap() });
    async { task.await.unwrap() }
}

#[tokio::test]
async fn an_extension_is_configured_for_each_version_and_prepared_for_each_instance() {
    for name in GUESTS {
        let with_prefix = |prefix| system(name, "config.answer = 'yes'", &format!("config.prefix = '{prefix}'"));
        let (host, guest, _) = start(with_prefix("a")).await;
        assert_eq!(run(&guest, "ticket; ticket").await.unwrap(), "a1\na2");
        run(&guest, "trap").await.unwrap_err();
        assert_eq!(run(&guest, "ticket").await.unwrap(), "a1");

        let Err(ReloadError::Refused(refusal)) = host.reload(with_prefix("long"), None).await else { panic!() };
        assert_contains(refusal.to_string(), &["at most 3 letters", "system.toml:6"]);
        assert_eq!(run(&guest, "ticket").await.unwrap(), "a2");
        host.reload(with_prefix("b"), None).await.unwrap();
        assert_eq!(run(&guest, "ticket").await.unwrap(), "b1");
        host.system().stop().await.unwrap();
    }
}

#[tokio::test]
async fn a_provider_finishes_its_calls_through_a_reload_and_through_a_stop() {
    for name in GUESTS {
        let answering = |answer| system(name, &format!("config.answer = '{answer}'"), "instances = 2");
        let (host, guest, stage) = start(answering("one")).await;
        assert_eq!(run(&guest, "try ask refuse").await.unwrap(), "error: no");
        let call = begin(&guest, "ask wait");
        stage.has_entered(1).await;

        let reload = host.next_reload(None).await.begin(answering("two"));
        drop(host.next_reload(None).await);
        assert_eq!(run(&guest, "ask now").await.unwrap(), "two");
        assert_eq!(*stage.journal.lock(), ["start one", "start two"]);
        stage.gate.add_permits(1);
        assert_eq!(call.await, "one");
        assert_eq!(reload.await.unwrap().replaced, ["oracle"]);

        let call = begin(&guest, "ask wait");
        stage.has_entered(1).await;
        let stop = host.system().stop();
        stage.gate.add_permits(1);
        assert_eq!(call.await, "two");
        stop.await.unwrap();
        assert_eq!(stage.journal.lock()[2..], ["stop one", "stop two"]);
    }
}

#[tokio::test]
async fn a_provider_that_panics_or_hangs_is_replaced_and_its_caller_lives() {
    for name in GUESTS {
        let (host, guest, stage) = start(system(name, "config.answer = 'yes'\nlimits.call = '200ms'", "")).await;
        assert_contains(run(&guest, "quiet ticket; try ask panic").await.unwrap(), &["oracle died during the call"]);
        assert_contains(run(&guest, "try ask hang").await.unwrap(), &["outlasted `limits.call`"]);
        assert_eq!(run(&guest, "ask again; ticket").await.unwrap(), "yes\n2");
        assert_eq!(*stage.journal.lock(), ["start yes"; 3]);
        let stats = &host.stats()[0];
        assert_eq!((stats.calls.count, stats.unanswered_calls), (3, 2));
        host.system().stop().await.unwrap();
    }
}

#[tokio::test]
async fn a_provider_that_is_full_refuses_what_its_queue_cannot_hold() {
    let (host, guest, stage) =
        start(system("async_asker", "config.answer = 'yes'\nlimits.queue = 0", "instances = 2")).await;
    let calls: Vec<_> = (0..256).map(|_| begin(&guest, "ask wait")).collect();
    stage.has_entered(256).await;
    assert_contains(run(&guest, "try ask more").await.unwrap(), &["oracle is overloaded"]);
    stage.gate.add_permits(256);
    assert_eq!(join_all(calls).await, ["yes"; 256]);
    host.system().stop().await.unwrap();
}

#[tokio::test]
async fn a_provider_has_checks_and_a_failed_start_leaves_its_old_version() {
    let (host, guest, _) = start(system("asker", "config.answer = 'unwell'", "")).await;
    assert_contains(format!("{:?}", host.system().readiness().await), &["mood", "it is unwell"]);
    let failed = host.reload(system("asker", "", ""), None).await.unwrap_err();
    assert_contains(failed.to_string(), &["config.answer is missing"]);
    assert_eq!(run(&guest, "ask still").await.unwrap(), "unwell");
    host.system().stop().await.unwrap();
}

#[tokio::test]
async fn a_provider_that_is_unknown_or_not_granted_is_refused_before_any_start() {
    let refusal = async |manifest| with_seams().0.load(manifest).await.err().unwrap().to_string();
    assert_contains(refusal(manifest("components.a.wasm = 'builtin:orcle'")).await, &["orcle", "oracle"]);
    assert_contains(refusal(system("asker", "", "uses = []")).await, &["test:native/oracle", "uses"]);
}
