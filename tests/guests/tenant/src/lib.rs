use std::cell::RefCell;
use std::collections::BTreeMap;

use cotillion_sdk::Result;
use script::Command;
use wasi::keyvalue::store::{self, Bucket};

script_component::scripted!(commands);
cotillion_sdk::generate!(
    path: ["../../../wit", "../../../wit/plugins", "../application/wit", "../../../wit/keyvalue"],
    inline: "
        package test:tenant;

        world tenant {
            import test:application/witness@1.0.0;
            import wasi:keyvalue/store@0.2.0-draft;
            import cotillion:plugins/sets@0.1.0;
            import cotillion:plugins/manage@0.1.0;
        }
    ",
    world: "test:tenant/tenant",
);

thread_local! {
    /// Each is opened once and kept, as a real plugin would.
    static BUCKETS: RefCell<BTreeMap<String, Bucket>> = const { RefCell::new(BTreeMap::new()) };
}

fn with_bucket<T>(name: String, act: impl FnOnce(&Bucket) -> Result<T, store::Error>) -> Result<T> {
    BUCKETS.with_borrow_mut(|buckets| {
        if !buckets.contains_key(&name) {
            buckets.insert(name.clone(), store::open(&name)?);
        }
        Ok(act(&buckets[&name])?)
    })
}

fn commands(command: &mut Command) -> Result<String> {
    use cotillion::plugins::{manage, sets};
    Ok(match command.name {
        "who" => test::application::witness::who(),
        "store" => {
            let (bucket, key, value) = (command.word()?, command.word()?, command.text()?);
            with_bucket(bucket, |bucket| bucket.set(&key, value.as_bytes())).map(|()| String::new())?
        }
        "load" => {
            let (bucket, key) = (command.word()?, command.word()?);
            String::from_utf8(with_bucket(bucket, |bucket| bucket.get(&key))?.unwrap_or("nothing".into()))?
        }
        "members" => sets::members(&command.word()?).len().to_string(),
        "logs-of" => manage::logs_of(&command.word()?, &command.word()?)?.join("\n"),
        _ => return script_component::commands(command),
    })
}
