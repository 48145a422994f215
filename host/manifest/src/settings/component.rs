//! A `[components.NAME]` table, taken alone.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::allow::Allow;
use super::schedule::Schedule;
use super::set::Set;
use super::system::{self, Timeouts};
use crate::diagnostic::Result;
use crate::parse::declare::{choice, table};
use crate::parse::value::MAX_COUNT;
use crate::parse::{Node, Secret, Value};
use crate::shape::{Key, Shape};

const MAX_INSTANCES: u32 = 4096;
const IN_MEMORY: &str = ":memory:";
/// One page of Wasm memory.
const MIN_MEMORY: u64 = 64 << 10;

table! {
    /// A component's keys, with defaults filled in. Equality ignores where and how they were written.
    pub struct Settings {
        /// A `.wasm` or `.wat` component, or `oci://registry/name:tag`. Or `builtin:postgres`, `builtin:redis` or `builtin:keyvalue`.
        [required] [alone] wasm: Wasm = Wasm::File(PathBuf::new());
        /// Refuse any other content.
        ///
        /// It is held as 64 lower-case hexadecimal digits.
        [alone] sha256: Option<String> => Node::sha256;
        /// Limits on its start and its stop. Default: the system's, or else 60s and 10s.
        timeouts: Timeouts;
        /// Overrides the guest's `abortable` export.
        [alone] abortable: Option<bool>;
        /// From the abort signal to the kill. Default: 500ms.
        [alone] abort_grace: Duration = Duration::from_millis(500) => Node::duration;
        /// Values for the guest. Never logged.
        config: BTreeMap<String, Secret>;
        /// The guest's environment. Never logged.
        env: BTreeMap<String, Secret> => |it| it.map(variable);
        /// The guest's arguments. Never logged.
        [alone] args: Vec<Secret>;
        /// The earlier components that it may see, call and link to. Default: every earlier one that is not guarded.
        uses: Option<BTreeSet<String>>;
        /// Which component provides an interface, where several export it.
        ///
        /// An interface is named with or without its version.
        links: BTreeMap<String, Link>;
        /// The size of its pool. Default: 1.
        instances: Option<u32> => |it| it.count(1..=MAX_INSTANCES);
        /// Serve its `wasi:http` handler at this address. Port 0 picks a free one.
        [alone] listen: Option<SocketAddr>;
        /// For a `wasi:cli/run` command. Default: once.
        [alone] run: Option<Run>;
        /// Run a command at these times, and not at the start.
        [alone] schedule: Option<Schedule>;
        /// What follows a failure after the start. Default: restart.
        [alone] on_failure: OnFailure;
        /// The pace of restarts, and when to give up.
        restart: Restart;
        /// How a new version takes over. Default: overlap.
        [alone] reload: Reload;
        /// When to replace an instance with a new one. Default: never.
        recycle: Recycle;
        /// Whether the system waits for it and fails with it. Default: true.
        [alone] critical: bool = true;
        /// Grants. A component with any is guarded.
        allow: Allow;
        /// What one instance may take.
        [alone] limits: Limits;
        /// Trust for `allow.http` and `wasi:tls`.
        tls: Tls;
        /// How `build` and `dev` make its `wasm`. `run` never does.
        [alone] build: Option<Build>;
    }
}

impl Settings {
    /// The keys that only a plugin set has, if this is one. The others are then those of each member.
    pub fn set(&self) -> Option<&Set> {
        if let Wasm::Set(set) = &self.wasm { Some(set) } else { None }
    }

    /// The file of a `builtin:keyvalue`, unless it is in memory.
    pub fn store_file(&self) -> Option<&Path> {
        let path = self.config.get("path").map(Secret::expose).filter(|path| self.is_store() && *path != IN_MEMORY);
        path.map(Path::new)
    }

    fn is_store(&self) -> bool {
        matches!(&self.wasm, Wasm::Builtin(name) if name == "keyvalue")
    }

    /// The folders that the host or its guests write to, each with its key.
    pub fn written_folders(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let granted = self.allow.write.iter().map(|folder| ("allow.write", folder.shared_part()));
        let store = self.store_file().and_then(Path::parent).map(|folder| ("config.path", folder));
        granted.chain(self.set().map(|set| ("folder", &*set.folder))).chain(store)
    }
}

/// A value of `links`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// A component or a set.
    pub provider: String,
    /// For a set, the interface of its members that the import calls.
    pub export: Option<String>,
}

impl Link {
    pub(crate) fn provider_of<'a>(node: &Node<'a>) -> Node<'a> {
        if node.value().is_some_and(|value| value.is_table()) { node.child("set") } else { node.clone() }
    }
}

impl Value for Link {
    const SHAPE: Shape = Shape::TableOr(
        &[
            Key { required: true, ..Key::new("set", Shape::Text, &["A plugin set."]) },
            Key::new("export", Shape::Text, &["The interface of its members that the import calls."]),
        ],
        &Shape::Text,
    );

    fn read(node: &Node<'_>) -> Result<Self> {
        let export = Some(node.child("export")).filter(Node::is_set).map(|it| it.text()).transpose()?;
        Ok(Self { provider: Self::provider_of(node).text()?, export })
    }
}

pub fn check_name(name: &str) -> Result<(), String> {
    match name {
        "admin" => Err("the name `admin` is reserved for the admin listener".to_owned()),
        _ => system::check_name(name),
    }
}

/// Checks the name of a component's or a set's table.
pub fn check_table(table: &Node<'_>) -> Result<()> {
    let (name, sets) = (table.key, Node::root(table.cx).child("plugins"));
    let bad_name = |why| table.key_error(why).help("choose another name");
    check_name(name).map_err(bad_name)?;
    match name.split_once('/') {
        _ if table.cx.options.natives.contains(name) => {
            Err(bad_name(format!("a native component is named `{name}` already")))
        }
        Some((set, _)) if sets.child(set).is_set() => {
            Err(bad_name(format!("names that begin with `{set}/` are those of the members of that set")))
        }
        _ => Ok(()),
    }
}

pub fn read(table: &Node<'_>) -> Result<Settings> {
    let name = table.key;
    check_table(table)?;
    if !table.child("wasm").is_set() {
        let error = table.key_error(format!("the component `{name}` has no `wasm`"));
        return Err(error.help(format!("add a line such as `wasm = \"{name}.wasm\"`")));
    }
    let mut settings = Settings::read(table)?;
    if let Some(key) = ["run", "listen", "instances"].into_iter().find(|key| table.child(key).is_set())
        && table.child("schedule").is_set()
    {
        return Err(table
            .child(key)
            .key_error(format!("a command with a `schedule` takes no `{key}`"))
            .help("remove one"));
    }
    let path = settings.config.get("path").map_or_else(|| format!("data/{name}.db"), |path| path.expose().to_owned());
    if settings.is_store() && path != IN_MEMORY {
        let file = table.child("config").child("path").resolve(&path)?;
        settings.config.insert("path".to_owned(), Secret(file.to_string_lossy().into()));
    }
    Ok(settings)
}

fn variable(entry: &Node<'_>) -> Result<Secret> {
    if entry.key.is_empty() || entry.key.contains(['=', '\0']) {
        return Err(entry.key_error("the name of a variable cannot be empty, or hold `=` or NUL"));
    }
    entry.secret()
}

/// Where a component's code is.
#[derive(Clone, Debug, derive_more::Display, PartialEq, Eq, Hash)]
pub enum Wasm {
    /// A `.wasm` or `.wat` file, which has not been opened yet.
    #[display("{}", _0.display())]
    File(PathBuf),
    /// A reference such as `registry/name:tag`, without the `oci://`.
    #[display("oci://{_0}")]
    Oci(String),
    /// The name of a native provider, without the `builtin:`.
    #[display("builtin:{_0}")]
    Builtin(String),
    /// The members of a plugin set.
    #[display("{}", _0.folder.display())]
    Set(Arc<Set>),
}

impl Value for Wasm {
    const SHAPE: Shape = Shape::Text;

    fn read(node: &Node<'_>) -> Result<Self> {
        let text = node.text()?;
        match text.split_once("://") {
            None if let Some(name) = text.strip_prefix("builtin:") => Ok(Self::Builtin(name.into())),
            None => node.resolve(&text).map(Self::File),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("oci") && !rest.is_empty() => {
                Ok(Self::Oci(rest.into()))
            }
            Some(_) => Err(node.expected("a path, or `oci://registry/name:tag`")),
        }
    }
}

choice! {
    /// How a `wasi:cli/run` command takes part.
    pub enum Run {
        /// Its run is its start.
        Once = "once",
        /// It runs until its stop kills it.
        Background = "background",
    }
}

choice! {
    /// What follows a failure after the start.
    pub enum OnFailure {
        /// Replace the instance.
        Restart = "restart",
        /// Also restart whatever depends on it.
        RestartDependents = "restart-dependents",
        /// Restart everything.
        RestartSystem = "restart-system",
        /// Stop, and exit with status 1.
        Exit = "exit",
        /// Report it and nothing more.
        Ignore = "ignore",
    }
}

table! {
    /// The pace of restarts, and when to give up. `max_backoff` is at least `backoff`, and `within` needs a `limit`.
    #[derive(Copy, Eq)]
    pub struct Restart {
        /// The first delay. Default: 100ms.
        backoff: Duration = Duration::from_millis(100);
        /// The longest delay. Default: 30s.
        max_backoff: Duration = Duration::from_secs(30);
        /// Give up after this many restarts. Default: never.
        limit: Option<u32>;
        /// Count only restarts this recent toward the limit.
        within: Option<Duration>;
    } then check_restart
}

fn check_restart(restart: &mut Restart, table: &Node<'_>) -> Result<()> {
    if restart.max_backoff < restart.backoff {
        // A default gives way to the value that was written.
        match ["backoff", "max-backoff"].map(|key| table.child(key).positive_duration().is_ok()) {
            [true, true] => {
                return Err(table.child("max-backoff").error("`max-backoff` cannot be less than `backoff`"));
            }
            [true, false] => restart.max_backoff = restart.backoff,
            [false, _] => restart.backoff = restart.max_backoff,
        }
    }
    if table.child("within").is_set() && !table.child("limit").is_set() {
        let error = table.child("within").key_error("`within` needs a `limit`");
        return Err(error.help("add the number of restarts to allow in that time, such as `limit = 5`"));
    }
    Ok(())
}

choice! {
    /// How a new version takes over.
    pub enum Reload {
        /// It starts while the old one serves.
        Overlap = "overlap",
        /// The old one stops first.
        StopFirst = "stop-first",
    }
}

table! {
    /// What one instance may take. Sizes are in bytes, and only `queue` and `log_rate` may be 0.
    #[derive(Copy, Eq)]
    pub struct Limits {
        /// Over all an instance's memories and tables. Default: 256MiB.
        memory: u64 = 256 << 20 => |it| it.size(MIN_MEMORY);
        /// An instance's time on one call. Default: 30s.
        call: Duration = Duration::from_secs(30);
        /// Callers waiting for an instance. Default: 1024.
        queue: u32 = 1024;
        /// Resources that one instance holds. Default: 10000.
        handles: u32 = 10_000 => |it| it.count(1..=MAX_COUNT);
        /// Data passed in one call. Default: 16MiB.
        message: u64 = 16 << 20 => |it| it.size(1);
        /// Output a second; the rest is dropped and counted. Default: 1MiB.
        log_rate: u64 = 1 << 20;
        /// Its share of one core, over all its instances, such as "20%". Default: none.
        cpu: Option<Share>;
        /// How long a caller may leave a reservation of it unused. Default: 60s.
        hold: Duration = Duration::from_secs(60);
        /// An instance's time on one unit of `work`, or on one scheduled run. Default: none.
        work: Option<Duration>;
        /// The time to compile it. Default: 10min.
        compile: Duration = Duration::from_secs(600);
    }
}

/// A share of one core, in thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share(u32);

impl Share {
    /// 1 is a whole core.
    pub fn cores(self) -> f64 {
        f64::from(self.0) / 1000.0
    }
}

impl Value for Share {
    const SHAPE: Shape = Shape::Text;

    fn read(node: &Node<'_>) -> Result<Self> {
        node.word(r#"a percentage of one core, of at least 0.1, such as "20%" or "150%""#, |word| {
            let percent: f64 = word.strip_suffix('%')?.trim_end().parse().ok()?;
            (0.1..=1e6).contains(&percent).then(|| Self((percent * 10.0).round() as u32))
        })
    }
}

table! {
    /// An instance is replaced at the first of these that it reaches.
    #[derive(Copy, Eq)]
    pub struct Recycle {
        /// Calls, requests and units of work.
        calls: Option<u32> => |it| it.count(1..=MAX_COUNT);
        /// The size of its memories and tables.
        memory: Option<u64> => |it| it.size(MIN_MEMORY);
        /// The time since its start.
        age: Option<Duration>;
    }
}

table! {
    /// Trust for `allow.http` and `wasi:tls`. Its file has not been opened yet.
    #[derive(Eq)]
    pub struct Tls {
        /// A PEM file of certificate authorities.
        ca: Option<PathBuf>;
    }
}

table! {
    /// How a component is built.
    #[derive(Eq)]
    pub struct Build {
        /// For `sh`, in the manifest's folder.
        [required] command: String;
        /// The files and folders whose changes make `dev` run it again. `*.py` is each such file in its folder, or below.
        watch: Vec<PathBuf>;
    } then check_build
}

fn check_build(build: &mut Build, table: &Node<'_>) -> Result<()> {
    if build.command.trim().is_empty() {
        return Err(table.key_error("`build` has no `command`").help(r#"write `build = { command = "./build.sh" }`"#));
    }
    Ok(())
}
