//! The runtime as a library: a manifest run by an embedder, and Wasm beside native components.

mod seams;

use std::sync::{Arc, Mutex};

use cotillion_lifecycle::{Component, System};
use cotillion_runtime::manifest::Reader;
use cotillion_runtime::{CallError, Handle, Host, Loader, Manifest, Plan, ReloadError};
use cotillion_test_support::{assert_contains, guests, repository};

fn manifest(text: &str) -> Manifest {
    Manifest::parse(text, guests()).unwrap()
}

fn loader() -> Loader {
    Loader::new().cache_dir(repository().join("target/tmp/embed-cache"))
}

async fn load(manifest: Manifest) -> Plan {
    loader().load(manifest).await.unwrap()
}

/// The scripted guest runs its payload.
async fn run(handle: &Handle, script: &str) -> Result<String, CallError> {
    Ok(String::from_utf8(handle.call("script", script).await?).unwrap())
}

#[tokio::test]
async fn a_handle_follows_its_component_through_a_crash_and_a_reload() {
    let version =
        |name| manifest(&format!("components.db = {{ wasm = 'scripted.wasm', config.start = 'say {name}' }}"));
    let host = Host::new(load(version("one")).await);
    let db = host.system().start().await.unwrap().get::<Handle>("db").unwrap();
    assert_eq!(db.value().as_deref(), Some("one"));

    assert_eq!(run(&db, "error no").await, Err(CallError::Failed("no".into())));
    assert_eq!(run(&db, "count n; trap").await, Err(CallError::Crashed("db died during the call".into())));
    assert_eq!(run(&db, "count n").await.unwrap(), "1");

    assert_eq!(host.reload(version("two"), None).await.unwrap().replaced, ["db"]);
    assert_eq!(db.value().as_deref(), Some("two"));
    let refused = host.reload(manifest("components.db.wasm = 'missing.wasm'"), None).await;
    assert!(matches!(refused, Err(ReloadError::Refused(_))), "{refused:?}");
    assert_eq!(run(&db, "config start").await.unwrap(), "say two");

    host.system().stop().await.unwrap();
    assert_eq!(run(&db, "say late").await, Err(CallError::Unavailable("db is down".into())));
    let stats = &host.stats()[0];
    assert_eq!((stats.calls.count, stats.unanswered_calls, stats.memory), (5, 2, 0));
}

#[tokio::test]
async fn wasm_and_native_components_call_each_other_and_stop_in_reverse() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let journal = Component::new("journal").start({
        let heard = heard.clone();
        move |_| {
            let heard = heard.clone();
            let answer = move |_, payload| {
                heard.lock().unwrap().push(String::from_utf8(payload).unwrap());
                async { Ok(b"noted".to_vec()) }
            };
            async { Ok(Handle::native(Some("open".into()), answer)) }
        }
    });
    let region = Component::new("region").start(|_| async { Ok("north".to_owned()) });
    let text = "
        [components.guest]
        wasm = 'scripted.wasm'
        config.start = 'call journal (guest started)'
        config.stop = 'call journal (guest stopped)'";
    let plan = load(Reader::new().natives(["journal", "region"]).parse(text, guests()).unwrap()).await;
    let last = Component::new("last")
        .start(|context| async move { Ok(context.get::<Handle>("guest")?) })
        .stop(|guest: Arc<Arc<Handle>>| async move { Ok(run(&guest, "call journal (last stopped)").await.map(drop)?) });

    let system = System::builder().step(journal).step(region).step(plan.steps()).step(last).build().unwrap();
    drop(plan);
    let guest = system.start().await.unwrap().get::<Handle>("guest").unwrap();
    assert_eq!(guest.value().as_deref(), Some("noted"));
    assert_eq!(run(&guest, "value journal; value region").await.unwrap(), "open\nnorth");
    assert_contains(run(&guest, "try call region hello").await.unwrap(), &["not-callable"]);

    system.stop().await.unwrap();
    assert_eq!(*heard.lock().unwrap(), ["guest started", "last stopped", "guest stopped"]);
}

#[tokio::test]
async fn a_call_that_its_caller_drops_still_finishes() {
    let (entered, mut has_entered) = tokio::sync::mpsc::unbounded_channel();
    let gate = Arc::new(tokio::sync::Notify::new());
    let door = Handle::native(None, {
        let gate = gate.clone();
        move |_, _| {
            let (gate, _) = (gate.clone(), entered.send(()));
            async move {
                gate.notified().await;
                Ok(Vec::new())
            }
        }
    });
    let door = Component::new("door").start(move |_| std::future::ready(Ok(door.clone())));
    let plan =
        load(Reader::new().natives(["door"]).parse("components.db.wasm = 'scripted.wasm'", guests()).unwrap()).await;
    let system = System::builder().step(door).step(plan.steps()).build().unwrap();
    let db = system.start().await.unwrap().get::<Handle>("db").unwrap();

    tokio::select! {
        answer = run(&db, "call door wait; set state finished") => panic!("it answered {answer:?}"),
        _ = has_entered.recv() => gate.notify_one(),
    }
    assert_eq!(run(&db, "get state").await.unwrap(), "finished");
    system.stop().await.unwrap();
}
