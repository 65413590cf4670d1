use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

/// A small healthy scenario. Keys appended to it land at the top level.
pub const SMALL: &str = "duration = '1s'
queue.jobs = {}
producer.app = { to = 'jobs', rate = '50/s' }
consumer.worker = { from = 'jobs', prefetch = 1 }
";

pub fn broker_url() -> String {
    std::env::var("QUEUELAB_TEST_URL").expect("QUEUELAB_TEST_URL names the broker to test against")
}

pub fn kafka_url() -> String {
    std::env::var("QUEUELAB_TEST_KAFKA_URL").expect("QUEUELAB_TEST_KAFKA_URL names the Kafka to test against")
}

/// Polls until `probe` finds something. The deadline only turns a hang into a failure.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// For a consumer that takes 20 ms and replies: measures it, finds its limit, and tries the fitted model at another load.
pub fn assert_is_measured_and_modelled(sandbox: &Sandbox, url: &str) {
    let within = |found: &Value, wanted: f64, what: &str| {
        assert!((found.as_f64().unwrap() / wanted - 1.0).abs() <= 0.15, "{what} is {found}, and not {wanted}");
    };
    let live = |more: &[&str]| sandbox.run(&[&["live", "scenario.toml", "--json", "--url", url], more].concat()).json();
    let search = live(&["--max", "producer.p.rate=20/s..200/s", "--out", "out"]);
    within(&search["answer"]["producer.p.rate"], 50.0, "the limit");
    let steps = search["live"]["steps"].as_array().unwrap();
    within(
        &(1.0 / steps.last().unwrap()["measured"]["throughput"].as_f64().unwrap()).into(),
        0.02,
        "the handler's time",
    );

    // Above the limit, latency follows from the capacity, and not from how busy this machine is.
    let load = ["--set", "producer.p.rate=90/s", "--set", "duration=5s"];
    let (real, model) = (live(&load), sandbox.run(&[&["run", "out/fitted.toml", "--json"][..], &load].concat()).json());
    for path in ["/goodput", "/latency/mean"] {
        let [real, model] = [&real, &model].map(|run| run["variants"][0]["results"]["total"].pointer(path).unwrap());
        within(model, real.as_f64().unwrap(), path);
    }
}

/// A scratch folder that holds `scenario.toml`, and is also the binary's home.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new(scenario: &str) -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        std::fs::write(sandbox.path("scenario.toml"), scenario).unwrap();
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Every file in the sandbox, at any depth.
    pub fn files(&self) -> Vec<PathBuf> {
        let (mut pending, mut files) = (vec![self.path("")], Vec::new());
        while let Some(path) = pending.pop() {
            match std::fs::read_dir(&path) {
                Ok(entries) => pending.extend(entries.flatten().map(|entry| entry.path())),
                Err(_) => files.push(path),
            }
        }
        files
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_queuelab"));
        command.args(arguments).current_dir(self.path("")).env("HOME", self.path("home"));
        command.env_remove("QUEUELAB_URL").env_remove("XDG_STATE_HOME");
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        Running(Some(self.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }
}

/// Killed if its test fails first.
pub struct Running(Option<Child>);

impl Running {
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.0.as_ref().unwrap().id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn wait(mut self) -> Ran {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

pub struct Ran {
    /// Empty if a signal ended it.
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }
}

impl Ran {
    /// Checks the exit status, and that the output has each of `words`.
    #[track_caller]
    pub fn ended(&self, status: i32, words: &[&str]) -> &Self {
        let said = format!("{}{}", self.out, self.err);
        assert_eq!(self.status, Some(status), "{said}");
        for word in words {
            assert!(said.contains(word), "`{word}` is missing from:\n{said}");
        }
        self
    }

    #[track_caller]
    pub fn never_said(&self, secret: &str) {
        assert!(!self.out.contains(secret) && !self.err.contains(secret), "{}{}", self.out, self.err);
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.ended(0, &[]).out).unwrap()
    }
}
