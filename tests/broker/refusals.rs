//! What live mode turns down, and how it says so. Every address here is a socket that the test holds.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::support::*;

const PASSWORD: &str = "swordfish";

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn url(port: u16) -> String {
    format!("amqp://tester:{PASSWORD}@127.0.0.1:{port}")
}

#[track_caller]
fn assert_nobody_called(listener: &TcpListener) {
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
fn there_is_no_default_broker() {
    let sandbox = Sandbox::new(SMALL);
    sandbox.run(&["live", "absent.toml"]).ended(2, &["has no default", "--url", "QUEUELAB_URL"]);
    sandbox.run(&["live", "absent.toml", "--url", ""]).ended(2, &["has no default"]);
}

#[test]
fn a_closed_port_is_named() {
    // The calling end of a connection holds a port on which nothing listens.
    let (listener, _) = listener();
    let caller = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let port = caller.local_addr().unwrap().port();
    let sandbox = Sandbox::new(SMALL);
    for arguments in [["live", "scenario.toml"], ["live", "--calibrate"], ["live", "--cleanup"]] {
        let ran = Ran::from(sandbox.command(&arguments).env("QUEUELAB_URL", url(port)).output().unwrap());
        ran.ended(3, &[&format!("cannot reach a broker at 127.0.0.1:{port}")]).never_said(PASSWORD);
    }
    assert!(!sandbox.path("reports").exists());
}

#[test]
fn a_server_that_is_no_broker_is_called_that() {
    let (listener, port) = listener();
    let sandbox = Sandbox::new(SMALL);
    let running = sandbox.start(&["live", "scenario.toml", "--url", &url(port)]);
    let mut stream = listener.accept().unwrap().0;
    stream.read_exact(&mut [0; 8]).unwrap();
    stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
    running.wait().ended(3, &["does not speak AMQP"]).never_said(PASSWORD);
}

#[test]
fn a_malformed_url_is_not_repeated() {
    let (listener, port) = listener();
    for url in [
        format!("http://tester:{PASSWORD}@127.0.0.1:{port}"),
        format!("amqp://tester:{PASSWORD}@:{port}"),
        format!("amqp://127.0.0.1:{port}/{PASSWORD}@127.0.0.1:{port}"),
        format!("amqp://127.0.0.1:{port}#{PASSWORD}@127.0.0.1:{port}"),
        format!("{}?heartbeat={PASSWORD}", url(port)),
    ] {
        let ran = Sandbox::new(SMALL).run(&["live", "scenario.toml", "--url", &url]);
        ran.ended(2, &["URL is not valid"]).never_said(PASSWORD);
    }
    assert_nobody_called(&listener);
}

#[test]
fn a_url_in_the_wrong_place_is_not_repeated() {
    let (listener, port) = listener();
    let (sandbox, url) = (Sandbox::new(SMALL), url(port));
    for arguments in [&["live", "scenario.toml", &url][..], &["live", &url, "--url", &url], &["run", &url]] {
        sandbox.run(arguments).ended(2, &["--url"]).never_said(PASSWORD);
    }
    let help = Ran::from(sandbox.command(&["live", "--help"]).env("QUEUELAB_URL", &url).output().unwrap());
    help.ended(0, &["QUEUELAB_URL"]).never_said(PASSWORD);
    assert_nobody_called(&listener);
}

#[test]
fn what_a_client_cannot_do_is_refused_before_connecting() {
    let (listener, port) = listener();
    for (addition, words) in [
        ("event.squeeze = { at = '1ms', set.queue.jobs.max_length = 1 }", ["`squeeze`", "max_length"]),
        ("event.slow = { at = '1ms', set.broker.rtt = '1s' }", ["`slow`", "rtt"]),
        ("expect = ['queue.jobs.oldest_max < 1s']", ["cannot see", "oldest_max"]),
    ] {
        let ran = Sandbox::new(&format!("{SMALL}{addition}")).run(&["live", "scenario.toml", "--url", &url(port)]);
        ran.ended(2, &words).never_said(PASSWORD);
    }
    assert_nobody_called(&listener);
}

#[test]
fn a_scenario_for_another_broker_is_refused_before_connecting() {
    let (listener, port) = listener();
    let scenario = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/logs/kafka-partition-ceiling.toml");
    let ran = Sandbox::new(SMALL).run(&["live", scenario, "--url", &url(port)]);
    ran.ended(2, &["the URL is for RabbitMQ, and the scenario is for Kafka"]).never_said(PASSWORD);
    assert_nobody_called(&listener);
}

#[test]
fn an_authority_needs_tls_and_a_certificate() {
    let (listener, port) = listener();
    for (url, words) in [(url(port), "amqps://"), (url(port).replace("amqp:", "amqps:"), "no certificate")] {
        let ran = Sandbox::new(SMALL).run(&["live", "scenario.toml", "--url", &url, "--ca", "scenario.toml"]);
        ran.ended(2, &[words]).never_said(PASSWORD);
    }
    assert_nobody_called(&listener);
}

#[test]
#[ignore = "needs a broker"]
fn a_wrong_password_is_a_refused_login() {
    let url = broker_url();
    let (scheme, address) = (url.split_once("://").unwrap().0, url.rsplit_once('@').unwrap().1);
    let url = format!("{scheme}://tester:{PASSWORD}@{address}");
    let ran = Sandbox::new(SMALL).run(&["live", "scenario.toml", "--url", &url]);
    ran.ended(3, &["refused the login"]).never_said(PASSWORD);
}

#[test]
#[ignore = "needs a broker without the delayed-message plugin"]
fn a_missing_plugin_is_refused_before_any_variant_runs() {
    let delayed = "variant.later.set.consumer.worker.retry = { attempts = 2, via = 'delayed-exchange' }";
    let sandbox = Sandbox::new(&format!("{SMALL}{delayed}"));
    let ran =
        sandbox.run(&["live", "scenario.toml", "--variant", "all", "--trace", "trace.jsonl", "--url", &broker_url()]);
    ran.ended(2, &["no plugin", "x-delayed-message"]);
    assert_eq!(sandbox.files(), [sandbox.path("scenario.toml")]);
}
