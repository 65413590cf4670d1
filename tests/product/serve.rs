//! The workbench's server, without a browser. `tests/browser` drives its page.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

struct Workbench {
    desk: Desk,
    process: Child,
    host: String,
    token: String,
}

impl Workbench {
    fn start(scenario: &str) -> Self {
        let desk = Desk::new();
        desk.write("in/s.toml", scenario);
        let mut command = Command::new(env!("CARGO_BIN_EXE_queuelab"));
        let mut process =
            command.current_dir(desk.path("")).args(["serve", "in/s.toml"]).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(process.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let [_, _, host, token, _] = url.split('/').collect::<Vec<_>>()[..] else { panic!("{url}") };
        Self { desk, process, host: host.into(), token: token.into() }
    }

    /// The status and the body. `path` starts with the token.
    fn post(&self, path: &str, headers: &str, body: &str) -> (u16, String) {
        let (mut stream, mut response) = (TcpStream::connect(&self.host).unwrap(), String::new());
        let length = body.len();
        let head = format!(
            "POST /{path} HTTP/1.1\r\n{headers}\r\nContent-Type: application/json\r\nContent-Length: {length}\r\nConnection: close"
        );
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
    }

    fn ask(&self, action: &str, request: Value) -> Value {
        serde_json::from_str(
            &self.post(&format!("{}/{action}", self.token), &format!("Host: {}", self.host), &request.to_string()).1,
        )
        .unwrap()
    }

    #[track_caller]
    fn assert_refuses(&self, action: &str, request: Value, words: &str) {
        let answer = self.ask(action, request);
        assert!(answer["problem"]["text"].as_str().is_some_and(|text| text.contains(words)), "{}", answer["problem"]);
    }
}

impl Drop for Workbench {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[test]
fn it_answers_only_its_own_page() {
    let workbench = Workbench::start(SMALL);
    let Workbench { host, token, .. } = &workbench;
    assert!(host.starts_with("127.0.0.1:") && *token != Workbench::start(SMALL).token);
    let status = |token: &str, headers: String| workbench.post(&format!("{token}/open"), &headers, "{}").0;
    assert_eq!(status(token, format!("Host: {host}\r\nOrigin: http://{host}")), 200);
    assert_eq!(status("0", format!("Host: {host}")), 403);
    assert_eq!(status(token, "Host: example.test".into()), 403);
    assert_eq!(status(token, format!("Host: {host}\r\nOrigin: http://example.test")), 403);
}

#[test]
fn it_reads_only_the_scenarios_folder() {
    let workbench = Workbench::start(SMALL);
    workbench.desk.write("outside.csv", "0,1\n1,1\n").write("in/data/inside.csv", "0,1\n1,1\n");
    let from = |file: &str| json!({ "changes": [["producer.app.rate", format!("{{ trace = {} }}", json!(file))]] });
    assert!(workbench.ask("run", from("data/inside.csv"))["verdict"].is_string());
    #[cfg(unix)]
    std::os::unix::fs::symlink("../outside.csv", workbench.desk.path("in/link.csv")).unwrap();
    for file in ["../outside.csv", workbench.desk.path("outside.csv").to_str().unwrap(), "link.csv", "-"] {
        workbench.assert_refuses("run", from(file), "not a file in the scenario's folder");
    }
}

#[test]
fn it_carries_on_after_too_much() {
    let workbench = Workbench::start(SMALL);
    workbench.assert_refuses("run", json!({ "name": "x".repeat(1 << 20) }), "limit of 1 MiB");
    workbench.assert_refuses("run", json!({ "changes": [["duration", "3000d"], ["runs", "100"]] }), "over 5 minutes");
    assert!(workbench.ask("run", json!({}))["verdict"].as_str().unwrap().contains("keeps up"));
}

#[test]
fn saving_appends_a_variant_and_spares_an_edit() {
    let text = format!("\u{feff}# A comment\n{SMALL}[variant.slow]\nunset = ['producer.app.arrivals']\nset.consumer.worker.processing = {{ mean = '50ms', sd = '1ms' }}\nexpect = ['total.lost == 0']").replace('\n', "\r\n");
    let workbench = Workbench::start(&text);
    let changes = json!([
        ["consumer.worker.processing.sd", "20ms"],
        ["event.e", "{ at = '1s', for = '1s', crash = 'worker' }"],
        ["event.e.at", "2s"]
    ]);
    let save = |name: &str| json!({ "name": name, "variant": "slow", "changes": changes, "version": workbench.ask("status", json!({}))["version"] });
    workbench.assert_refuses("save", save("slow"), "name");
    let (stale, edited) = (save("new one"), format!("{text} # edited"));
    workbench.desk.write("in/s.toml", &edited);
    workbench.assert_refuses("save", stale, "changed on disk");
    assert_eq!(workbench.desk.read("in/s.toml"), edited);

    assert!(workbench.ask("save", save("new one"))["problem"].is_null());
    assert!(workbench.desk.read("in/s.toml").starts_with(&edited));
    let command = workbench.ask("open", save(""))["command"].as_str().unwrap().to_string() + " --json";
    let shown =
        workbench.desk.run(&Vec::from_iter(shlex::split(&command).unwrap().iter().skip(1).map(String::as_str))).json();
    let saved = workbench.desk.run(&["run", "in/s.toml", "--variant", "new one", "--json"]).json();
    for key in ["results", "checks"] {
        assert_eq!(saved["variants"][0][key], shown["variants"][0][key]);
    }
}

#[test]
fn controls_come_from_the_keys_of_the_scenarios_broker() {
    let answer = Workbench::start(SMALL)
        .ask("open", json!({ "part": "consumer.worker", "changes": [["consumer.worker.prefetch", "many"]] }));
    let control = |label: &str| answer["controls"].as_array().unwrap().iter().find(|it| it["label"] == label);
    assert!(answer["problem"].is_object() && control("max_poll_records").is_none());
    assert_eq!(
        (&control("processing").unwrap()["value"], &control("threads").unwrap()["default"]),
        (&json!("10ms"), &json!("1"))
    );
}

#[test]
fn a_saved_distribution_keeps_the_parts_that_did_not_change() {
    let workbench = Workbench::start(&SMALL.replace("\"10ms\"", "{ p50 = '5ms', p90 = '90ms', p99 = '100ms' }"));
    let version = workbench.ask("status", json!({}))["version"].take();
    let changes = json!([["consumer.worker.processing.p50", "6ms"]]);
    assert!(workbench.ask("save", json!({ "name": "v", "changes": changes, "version": version }))["problem"].is_null());
    let run = |options: [&str; 2]| {
        workbench.desk.run(&[&["run", "in/s.toml", "--json", "--variant"][..], &options].concat()).results()
    };
    assert_eq!(run(["v", "--seed=1"]), run(["base", "--set=consumer.worker.processing.p50=6ms"]));
}

#[test]
fn an_edited_data_file_is_a_new_version() {
    let workbench = Workbench::start(&SMALL.replace("\"10/s\"", "{ trace = 'r.csv' }"));
    workbench.desk.write("in/r.csv", "0,1\n5,2\n");
    let opened = workbench.ask("open", json!({}))["version"].take();
    assert_eq!(workbench.ask("status", json!({}))["version"], opened);
    workbench.desk.write("in/r.csv", "0,10\n5,20\n");
    assert_ne!(workbench.ask("status", json!({}))["version"], opened);
}
