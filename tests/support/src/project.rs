use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;

use crate::{Host, guest, guests, repository};

/// A scratch folder to run the binary in. It is removed with the last clone and the last [`Host`].
#[derive(Clone, Debug)]
pub struct Project {
    binary: PathBuf,
    folder: Arc<TempDir>,
    env: Vec<(String, OsString)>,
}

/// What a finished command did.
#[derive(Debug)]
pub struct Outcome {
    /// The exit code.
    pub code: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Project {
    /// An empty project. See [`project!`](crate::project).
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let folder = TempDir::with_prefix("cotillion-").unwrap();
        fs::create_dir(folder.path().join("gates")).unwrap();
        let project = Project { binary: binary.into(), folder: Arc::new(folder), env: Vec::new() };
        // Tests share one compile cache, which is not the developer's own.
        project.env("XDG_CACHE_HOME", repository().join("target/test-cache"))
    }

    /// Sets a variable in the binary's environment.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.to_owned(), value.into()));
        self
    }

    /// A path inside the folder.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Puts a file in place all at once, making its folders. A link to a guest is replaced, not written through.
    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let draft = tempfile::Builder::new().make_in(self.folder.path(), |draft| fs::write(draft, &content)).unwrap();
        draft.persist(path).unwrap();
        self
    }

    /// The text of a file in the folder.
    #[track_caller]
    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Writes system.toml, and links in each built guest that it names, such as `"scripted.wasm"`.
    pub fn manifest(&self, text: &str) -> &Self {
        for file in text.split(['"', '\'']).filter(|word| word.ends_with(".wasm") && !word.contains('/')) {
            let built = guests().join(file);
            if built.exists() && !self.path(file).exists() {
                std::os::unix::fs::symlink(built, self.path(file)).unwrap();
            }
        }
        self.write("system.toml", text)
    }

    /// Copies the built guest of the crate `name` to a file in the folder.
    pub fn copy_guest(&self, name: &str, relative: impl AsRef<Path>) -> &Self {
        self.write(relative, fs::read(guest(name)).unwrap())
    }

    /// Lets guests through `gate NAME`, now and from now on.
    pub fn open_gate(&self, name: &str) {
        self.write(Path::new("gates").join(name), "");
    }

    /// Makes `gate NAME` wait again.
    pub fn close_gate(&self, name: &str) {
        fs::remove_file(self.path("gates").join(name)).unwrap();
    }

    /// The binary with these arguments, set to run in the folder.
    pub fn command(&self, args: &[&str]) -> Command {
        self.command_under(&[], args)
    }

    /// As [`command`](Self::command), through a wrapper such as `["prlimit", "--nofile=64"]`.
    pub fn command_under(&self, wrapper: &[&str], args: &[&str]) -> Command {
        let mut words = wrapper.iter().map(Path::new).chain([self.binary.as_path()]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args(args).current_dir(self.folder.path());
        command.env_remove("RUST_BACKTRACE").envs(self.env.iter().cloned());
        command
    }

    /// Runs a command such as `["check"]` to its end.
    #[track_caller]
    pub fn output(&self, args: &[&str]) -> Outcome {
        let mut host = self.spawn(self.command(args));
        Outcome { code: host.wait_exit(), stdout: host.stdout(), stderr: host.log() }
    }

    /// Begins `run --events -`, and returns at once.
    pub fn run(&self) -> Host {
        self.run_with(&[])
    }

    /// As [`run`](Self::run), with more arguments.
    pub fn run_with(&self, args: &[&str]) -> Host {
        self.spawn(self.command(&[&["run", "--events", "-"], args].concat()))
    }

    /// As [`run`](Self::run), and waits for `system_ready`.
    #[track_caller]
    pub fn start(&self) -> Host {
        let host = self.run();
        host.wait_event("system_ready");
        host
    }

    /// Begins any command, and collects its output. Events are read from its standard output.
    pub fn spawn(&self, command: Command) -> Host {
        Host::spawn(self.clone(), command)
    }
}
