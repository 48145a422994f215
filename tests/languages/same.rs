//! An ordinary app gives the same answers on the host as on its usual runtime. The guides' tables are checked here too.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use cotillion_test_support::http::Request;
use cotillion_test_support::{Host, Signal, assert_contains, eventually, free_port, repository};

use crate::origin::Origin;
use crate::scaffold::{Scaffold, succeed};

const COMPARED_HEADERS: [&str; 4] = ["content-type", "location", "set-cookie", "content-range"];

/// One app, running twice.
struct Pair {
    host: Host,
    usual: (Child, SocketAddr),
    origin: Origin,
    /// Where nothing listens.
    closed: String,
    scaffold: Scaffold,
}

impl Drop for Pair {
    fn drop(&mut self) {
        _ = (self.usual.0.kill(), self.usual.0.wait());
    }
}

fn scaffold(language: &'static str, app: &str) -> Scaffold {
    let scaffold = Scaffold::new(language, "http");
    let sources = repository().join(format!("tests/languages/apps/{app}/."));
    succeed(Command::new("cp").arg("-R").arg(sources).arg(scaffold.project.path("app")));
    scaffold
}

impl Pair {
    fn start(scaffold: Scaffold, usual: &mut Command) -> Self {
        let (origin, closed) = (Origin::start(), format!("http://127.0.0.1:{}", free_port()));
        scaffold.build();
        scaffold.project.write("app/data/README", "");
        let manifest = format!(
            "admin.control = 'control.sock'\n[components.app]\nwasm = 'app.wasm'\nlisten = '127.0.0.1:0'\n\
             limits.handles = 100\ntimeouts.stop = '100ms'\nenv.DATA = '/data'\nallow.write.'/data' = 'data'\n\
             allow.http = ['http://{}', '{closed}']",
            origin.address
        );
        scaffold.project.write("app/system.toml", manifest);
        let mut child = usual
            .current_dir(scaffold.project.path("app"))
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let port = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap().parse().unwrap();
        Self { host: scaffold.start(), usual: (child, (Ipv4Addr::LOCALHOST, port).into()), origin, closed, scaffold }
    }

    #[track_caller]
    fn compare(&self, status: u16, method: &str, path: &str, headers: &[(&str, &str)], body: &str) {
        let [ours, usual] = [self.host.address("app"), self.usual.1].map(|address| {
            let request =
                headers.iter().fold(Request::new(method, address, path), |it, (name, value)| it.header(name, value));
            let answer = request.body(body.to_owned()).send();
            let shown = COMPARED_HEADERS.map(|name| answer.headers.get_all(name).iter().cloned().collect::<Vec<_>>());
            (answer.status, shown, answer.body)
        });
        assert!(
            ours == usual,
            "{method} {path}:\n{:.600}\n{:.600}\n{}",
            format!("{ours:?}"),
            format!("{usual:?}"),
            self.host.log()
        );
        assert_eq!(ours.0, status, "{method} {path}");
    }

    #[track_caller]
    fn get(&self, path: &str) {
        self.compare(200, "GET", path, &[], "");
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.origin.address)
    }

    fn what_both_apps_do(&self) {
        for path in ["/hello?a=1&b=%C3%A9+x", "/hello/%C3%A9", "/stream", "/text", "/dates", "/session", "/log"] {
            self.get(path);
        }
        for method in ["HEAD", "POST", "PATCH", "DELETE"] {
            self.compare(200, method, "/hello", &[], "");
        }
        self.compare(404, "GET", "/nowhere", &[], "");
        self.compare(500, "GET", "/raise", &[], "");
        self.compare(304, "GET", "/cached", &[("if-none-match", "\"v1\"")], "");
        self.compare(200, "GET", "/cookies", &[("cookie", "a=1; b=two")], "");
        self.compare(200, "POST", "/echo", &[], &"é".repeat(500_000));
        let json = [("content-type", "application/json")];
        self.compare(200, "POST", "/json", &json, r#"{"a":[1.5,null,"\u00e9\ud83d\ude00"]}"#);
        for depth in [1200, 100_000] {
            self.compare(200, "POST", "/nested", &json, &("[".repeat(depth) + &"]".repeat(depth)));
        }
        self.compare(
            200,
            "POST",
            "/form",
            &[("content-type", "application/x-www-form-urlencoded")],
            "a=1&a=%C3%A9&b=x+y",
        );
        let part = |rest: &str| format!("--edge\r\nContent-Disposition: form-data; name={rest}\r\n");
        let file =
            format!("\"file\"; filename=\"é.txt\"\r\nContent-Type: text/csv\r\n\r\n{}", "a,b\r\n-".repeat(100_000));
        let upload = part("\"title\"\r\n\r\nTea") + &part(&file) + "--edge--\r\n";
        self.compare(200, "POST", "/form", &[("content-type", "multipart/form-data; boundary=edge")], &upload);

        // Both are one entry, whose later lines the log marks as continuing it.
        assert_contains(self.host.wait_log("the sum went wrong"), &["ERROR"]);
        assert!(
            self.host.log().lines().any(|line| line.contains("ERROR") && line.contains("| ")),
            "{}",
            self.host.log()
        );
    }

    fn makes_requests(&self, options: &str) {
        for (path, more) in [
            ("/there", ""),
            ("/there", "&method=HEAD"),
            ("/there", "&method=PUT&size=300000"),
            ("/large", ""),
            ("/moved", ""),
            ("/missing", ""),
            ("/hang", "&method=POST&size=5&wait=0.2"),
        ] {
            self.get(&format!("/out?url={}{more}{options}", self.url(path)));
        }
        self.get(&format!("/out?url={}&method=POST&size=300000{options}", self.closed));
        let out = |path| self.host.get("app", &format!("/out?url={}{options}", self.url(path))).expect_ok();
        for _ in 0..3 {
            assert_contains(out("/fresh-only"), &["GET /fresh-only 0"]);
        }
        // Twice what the instance may hold, were each to leak a handle.
        for _ in 0..200 {
            assert_contains(out("/there"), &["GET /there 0"]);
        }
    }

    /// Each is an exception, and is in the guide.
    fn lacks(&self, guide: &str, features: &[&str]) {
        let guide = fs::read_to_string(repository().join(format!("docs/languages/{guide}.md"))).unwrap();
        for feature in features {
            assert_contains(self.host.get("app", &format!("/unsupported/{feature}")).expect_ok(), &["Error: "]);
            assert_contains(guide.split_once("## What works").unwrap().1, &[feature]);
        }
    }

    fn has_lived_and_differs_from_the_next_instance(&mut self) {
        assert_eq!(self.host.names("component_failed"), [""; 0], "{}", self.host.log());
        let [one, other] = [(); 2].map(|()| {
            succeed(&mut self.scaffold.project.command(&["ctl", "-f", "app", "restart", "app"]));
            self.host.get("app", "/random").json()
        });
        assert!((0..3).all(|at| one[at] != other[at]), "{one} and {other}");
    }
}

#[test]
fn flask() {
    let mut pair = Pair::start(
        scaffold("python", "flask"),
        Command::new(".venv/bin/python").arg("app.py").env("PYTHONPATH", "build/packages"),
    );
    pair.what_both_apps_do();
    for path in ["/page", "/static/site.css", "/late", "/recursion", "/hashes", "/packages", "/async"] {
        pair.get(path);
    }
    pair.compare(206, "GET", "/static/site.css", &[("range", "bytes=3-9")], "");
    pair.compare(404, "GET", "/static/../app.py", &[], "");
    for client in ["requests", "httpx", "urllib"] {
        pair.makes_requests(&format!("&client={client}"));
    }
    pair.lacks("python", &["threads", "subprocess", "wrap_socket", "bz2", "lzma", "scrypt", "NamedTemporaryFile"]);
    pair.has_lived_and_differs_from_the_next_instance();
    sqlite_is_locked_only_while_its_holder_lives(&pair);
}

fn sqlite_is_locked_only_while_its_holder_lives(pair: &Pair) {
    let project = &pair.scaffold.project;
    assert_eq!(pair.host.get("app", "/sqlite").json()[0], 100);
    let grants = project.read("app/system.toml").replace("admin.control = 'control.sock'", "");
    project.write("app/other.toml", grants);
    let mut other = crate::scaffold::start(project, "app/other.toml");
    let _hanging = Request::get(other.address("app"), "/sqlite?hang").begin();
    other.wait_log("in a transaction");
    assert_eq!(pair.host.get("app", "/sqlite?wait=0").json()[0], "database is locked");
    other.signal(Signal::KILL);
    eventually("the other host to end", || (!other.is_running()).then_some(()));
    assert_eq!(pair.host.get("app", "/sqlite").json()[0], 200, "the unfinished transaction is rolled back");
}

#[test]
fn hono() {
    let scaffold = scaffold("javascript", "hono");
    let packages = "\"dependencies\": { \"hono\": \"5.0.6\", \"@hono/node-server\": \"2.2.0\" }, \"devDependencies\"";
    scaffold
        .project
        .write("app/package.json", scaffold.project.read("app/package.json").replace("\"devDependencies\"", packages));
    let mut pair = Pair::start(scaffold, Command::new("node").arg("serve.js"));
    pair.what_both_apps_do();
    for path in "host clone urls signals followers followers/garbage streams unicode entries drawn garbage keys clock"
        .split(' ')
    {
        pair.get(&format!("/{path}"));
    }
    let keys = "const k = crypto.generateKeyPairSync('rsa', { modulusLength: 2048 }), der = (it, type) => \
        it.export({ type, format: 'der' }).toString('base64'); \
        `${k.publicKey.export({ format: 'jwk' }).n} ${der(k.privateKey, 'pkcs8')} ${der(k.publicKey, 'spki')}`";
    let keys = succeed(Command::new("node").args(["-p", &format!("const crypto = require('crypto'); {keys}")]));
    pair.compare(200, "POST", "/rsa", &[], keys.trim());
    Request::get(pair.host.address("app"), "/short").try_send().unwrap_err();

    pair.makes_requests("");
    // None of these bodies is read.
    for _ in 0..40 {
        pair.get(&format!("/all?url={}&url={}", pair.url("/large"), pair.url("/missing")));
    }
    assert_eq!(pair.host.get("app", &format!("/later?url={}", pair.url("/note"))).expect_ok(), "accepted");
    assert_eq!(pair.origin.notes.recv_timeout(Duration::from_secs(60)).unwrap(), "after the answer");
    pair.lacks("javascript", &["toLocaleString", "toLocaleDateString", "Intl", "WebAssembly", "WebSocket", "node:"]);
    pair.lacks("javascript", &["data:", "AES-GCM", "PBKDF2", "generateKey", "exportKey"]);
    pair.has_lived_and_differs_from_the_next_instance();
}
