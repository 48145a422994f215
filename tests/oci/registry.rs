//! A scratch registry, and projects that pull from it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use cotillion_test_support::{
    Project, Value, assert_contains, eventually, free_port, guest, json, project, repository,
};
use tempfile::TempDir;

pub const USER: &str = "ada";
pub const PASSWORD: &str = "open sesame";
const PASSWORD_BCRYPT: &str = "$2b$04$/TNfKMsyrKqfby1gEAcGoeZBvQDJZ/rYOrn4rrNr2cry0nIpGyYre";

/// It has one repository, `team/app`.
pub struct Registry {
    pub address: String,
    server: Child,
    folder: TempDir,
}

/// The digests of what was pushed, each as `sha256:…`.
pub struct Pushed {
    pub manifest: String,
    pub layer: String,
}

impl Registry {
    pub fn open() -> Self {
        Self::launch(json!({}))
    }

    pub fn with_password() -> Self {
        Self::launch(json!({ "htpasswd": { "realm": "tests", "path": "passwords" } }))
    }

    fn launch(auth: Value) -> Self {
        let folder = TempDir::with_prefix("cotillion-registry-").unwrap();
        let address = format!("127.0.0.1:{}", free_port());
        let storage = json!({ "filesystem": { "rootdirectory": folder.path() } });
        let config = json!({ "version": "0.1", "http": { "addr": address }, "storage": storage, "auth": auth });
        fs::write(folder.path().join("config.yml"), config.to_string()).unwrap();
        fs::write(folder.path().join("passwords"), format!("{USER}:{PASSWORD_BCRYPT}\n")).unwrap();

        let log = File::create(folder.path().join("log")).unwrap();
        let mut command = Command::new(tool("scripts/registry", &[]));
        command.args(["serve", "config.yml"]).current_dir(&folder).stdout(log.try_clone().unwrap()).stderr(log);
        let mut registry = Registry { address, server: command.spawn().unwrap(), folder };
        eventually("the registry to listen", || {
            assert!(registry.server.try_wait().unwrap().is_none(), "the registry ended:\n{}", registry.log());
            registry.log().contains("listening on").then_some(())
        });
        registry
    }

    pub fn stop(&mut self) {
        // Both fail only if it has ended already.
        _ = self.server.kill();
        _ = self.server.wait();
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// `version` is `:TAG` or `@DIGEST`.
    pub fn reference(&self, version: &str) -> String {
        format!("{}/team/app{version}", self.address)
    }

    /// Pushes a test guest in the CNCF layout.
    pub fn push(&self, tag: &str, name: &str) -> Pushed {
        self.push_as(tag, &fs::read(guest(name)).unwrap(), "application/wasm")
    }

    pub fn push_as(&self, tag: &str, content: &[u8], media_type: &str) -> Pushed {
        fs::write(self.folder.path().join("layer"), content).unwrap();
        fs::write(self.folder.path().join("wasm.json"), r#"{"architecture":"wasm","os":"wasip2"}"#).unwrap();
        let reference = self.reference(&format!(":{tag}"));
        let config = "--config=wasm.json:application/vnd.wasm.config.v0+json";
        self.oras(&["push", config, &reference, &format!("layer:{media_type}")]);

        let manifest = self.oras(&["resolve", &reference]).trim().to_owned();
        let layer = self.manifest(&manifest)["layers"][0]["digest"].as_str().unwrap().to_owned();
        Pushed { manifest, layer }
    }

    pub fn manifest(&self, digest: &str) -> Value {
        serde_json::from_slice(&fs::read(self.file(digest)).unwrap()).unwrap()
    }

    pub fn push_manifest(&self, tag: &str, manifest: &Value) {
        fs::write(self.folder.path().join("manifest.json"), manifest.to_string()).unwrap();
        self.oras(&["manifest", "push", &self.reference(&format!(":{tag}")), "manifest.json"]);
    }

    /// Where it keeps a manifest or a layer. It serves what it finds there, unchecked.
    pub fn file(&self, digest: &str) -> PathBuf {
        let hex = digest.strip_prefix("sha256:").unwrap();
        self.folder.path().join(format!("docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }

    fn oras(&self, args: &[&str]) -> String {
        let mut oras = Command::new(tool("scripts/conda-tool", &["oras"]));
        oras.args(args).args(["--plain-http", "--username", USER, "--password", PASSWORD]);
        output_of(oras.current_dir(&self.folder).env("DOCKER_CONFIG", self.folder.path()))
    }

    /// A project with a cache and a Docker configuration of its own, whose one component is `version`.
    pub fn project(&self, version: &str) -> Project {
        let project = project!();
        self.select(&project, version, "");
        let (cache, docker) = (project.path("cache"), project.path("docker"));
        project.env("XDG_CACHE_HOME", cache).env("DOCKER_CONFIG", docker)
    }

    /// Rewrites its manifest. `more` goes in the component's table.
    pub fn select(&self, project: &Project, version: &str, more: &str) {
        project.manifest(&format!("[components.app]\nwasm = 'oci://{}'\n{more}", self.reference(version)));
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Starts and stops the project's component, and gives the log.
#[track_caller]
pub fn runs(project: &Project) -> String {
    let mut host = project.run_with(&["--once"]);
    assert_eq!(host.wait_exit(), 0);
    assert_eq!(host.names("component_start_succeeded"), ["app"]);
    host.log()
}

/// Asserts that nothing starts and that the error has all of `parts`, and gives the log.
#[track_caller]
pub fn refused(project: &Project, parts: &[&str]) -> String {
    let mut host = project.run_with(&["--once"]);
    assert_eq!(host.wait_exit(), 2);
    assert!(host.events_like("component_start_initiated").is_empty());
    assert_contains(host.log(), parts);
    host.log()
}

fn tool(script: impl AsRef<Path>, args: &[&str]) -> String {
    output_of(Command::new(repository().join(script)).args(args)).trim().to_owned()
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
