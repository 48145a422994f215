//! A project from `cotillion-host new`, built as its user would build it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use cotillion_test_support::http::Request;
use cotillion_test_support::{Host, Project, project, repository};

/// The project is the folder `app`, inside a scratch folder.
pub struct Scaffold {
    pub project: Project,
    language: &'static str,
}

impl Scaffold {
    pub fn new(language: &'static str, kind: &str) -> Self {
        Self::with(language, &["--kind", kind])
    }

    pub fn with(language: &'static str, options: &[&str]) -> Self {
        let project = project!().env("PORT", "0");
        succeed(project.command(&["new", "app", "--lang", language]).args(options));
        let tools = match language {
            "python" => Some(("python", ".venv")),
            "javascript" | "typescript" => Some(("javascript", "node_modules")),
            _ => None,
        };
        if let Some((language, folder)) = tools {
            let installed = installed_tools(&project, language).join(folder);
            succeed(Command::new("cp").args(["-a", "--reflink=auto"]).arg(installed).arg(project.path("app")));
        }
        Scaffold { project, language }
    }

    /// Whether build.sh succeeded, and all that it printed.
    pub fn try_build(&self) -> (bool, String) {
        self.try_run(Command::new(self.project.path("app/build.sh")))
    }

    /// The same for any command that builds.
    pub fn try_run(&self, mut command: Command) -> (bool, String) {
        let _turn = match self.language {
            "rust" => {
                // The SDK's dependencies are compiled there already.
                command.env("CARGO_TARGET_DIR", repository().join("target/guests"));
                Some(turn("rust"))
            }
            "c" => Some(turn("native")),
            "go" => {
                let go = succeed(Command::new(repository().join("scripts/conda-tool")).args(["go", "go-nocgo=1.26"]));
                let folder = Path::new(go.trim()).parent().unwrap().display();
                command.env("PATH", format!("{}:{folder}", std::env::var("PATH").unwrap()));
                Some(turn("native"))
            }
            _ => None,
        };
        let output = command.output().unwrap();
        (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
    }

    pub fn build(&self) {
        let (built, output) = self.try_build();
        assert!(built, "the {} project does not build:\n{output}", self.language);
    }

    /// Adds lines to the end of system.toml, which is the component's own table.
    pub fn configure(&self, lines: &str) {
        self.project.write("app/system.toml", self.project.read("app/system.toml") + lines);
    }

    /// Adds the component through which [`call`] reaches `app`.
    pub fn add_relay(&self) {
        self.project.copy_guest("relay", "relay.wasm");
        self.configure("[components.relay]\nwasm = '../relay.wasm'\nlisten = '127.0.0.1:0'\nuses = ['app']\n");
    }

    pub fn start(&self) -> Host {
        start(&self.project, "app/system.toml")
    }
}

/// A project whose build.sh has installed its tools. Others copy them, which is several times quicker.
fn installed_tools(project: &Project, language: &str) -> PathBuf {
    let (_turn, folder) = (turn(language), Path::new(env!("CARGO_TARGET_TMPDIR")).join(language));
    succeed(&mut project.command(&["new", "tools", "--lang", language]));
    succeed(Command::new("cp").arg("-RT").arg(project.path("tools")).arg(&folder));
    succeed(Command::new(folder.join("build.sh")).arg("--bindings"));
    folder
}

/// Compiles first, with no deadline: an interpreter takes an unoptimised host long on a busy machine.
pub fn start(project: &Project, manifest: &str) -> Host {
    succeed(&mut project.command(&["compile", manifest]));
    let host = project.run_with(&[manifest]);
    host.wait_event("system_ready");
    host
}

/// The answer of an operation of `app`, or the error that it gave. A trap fails the test.
#[track_caller]
pub fn call(host: &Host, operation: &str, payload: &str) -> Result<String, String> {
    let response =
        Request::new("POST", host.address("relay"), &format!("/{operation}")).body(payload.to_owned()).send();
    if response.status == 422 { Err(response.body) } else { Ok(response.expect_ok()) }
}

/// Runs a command that must succeed, and gives its standard output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?} failed:\n{stdout}{stderr}");
    stdout
}

/// Keeps apart, until it is dropped, builds that install the same tools or write the same files.
pub fn turn(toolchain: &str) -> File {
    let file = File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{toolchain}.lock"))).unwrap();
    file.lock().unwrap();
    file
}
