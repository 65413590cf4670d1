//! Live mode on Kafka leaves nothing behind, touches nothing else, and shows no secret.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;

use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(20);

/// `NAME` tells this test's topics and groups from those of the others.
fn scenario(name: &str, duration: &str) -> Sandbox {
    Sandbox::new(&format!(
        "duration = '{duration}'\nbroker.kind = 'kafka'\ntopic.{name}.partitions = 2\n\
         producer.app = {{ to = '{name}', rate = '50/s', count = 50 }}\n\
         consumer.{name} = {{ from = '{name}', processing = '20ms', session_timeout = '6s' }}\n"
    ))
}

fn admin() -> AdminClient<DefaultClientContext> {
    ClientConfig::new().set("bootstrap.servers", kafka_url().trim_start_matches("kafka://")).create().unwrap()
}

/// The topics and the groups with a name that ends so.
fn on_broker(name: &str) -> Vec<String> {
    let admin = admin();
    let (topics, groups) =
        (admin.inner().fetch_metadata(None, PATIENCE), admin.inner().fetch_group_list(None, PATIENCE));
    let (topics, groups) = (topics.unwrap(), groups.unwrap());
    let names = topics.topics().iter().map(|it| it.name()).chain(groups.groups().iter().map(|it| it.name()));
    names.filter(|it| it.ends_with(name)).map(String::from).collect()
}

fn running(sandbox: &Sandbox, name: &str) -> Running {
    let running = sandbox.start(&["live", "scenario.toml", "--url", &kafka_url()]);
    eventually("its topic and its group", || (on_broker(name).len() == 2).then_some(()));
    running
}

fn gone(name: &str) {
    eventually("the cleanup", || on_broker(name).is_empty().then_some(()));
}

#[test]
#[ignore = "needs a broker"]
fn a_comparison_spares_a_topic_of_the_same_name() {
    let theirs = NewTopic::new("compared", 1, TopicReplication::Fixed(1));
    futures_executor::block_on(admin().create_topics([&theirs], &AdminOptions::new())).unwrap();
    let report =
        scenario("compared", "3s").run(&["live", "scenario.toml", "--compare", "--json", "--url", &kafka_url()]).json();
    for side in 0..2 {
        assert_eq!(report["variants"][side]["results"]["total"]["succeeded"].as_f64(), Some(50.0));
    }
    eventually("the cleanup", || (on_broker("compared") == ["compared"]).then_some(()));
}

#[test]
#[ignore = "needs a broker"]
fn an_interrupted_run_reports_and_cleans_up() {
    let sandbox = scenario("interrupted", "10m");
    let running = running(&sandbox, "interrupted");
    running.signal("TERM");
    running.wait().ended(3, &["interrupted"]);
    gone("interrupted");
}

#[test]
#[ignore = "needs a broker"]
fn cleanup_removes_what_a_killed_run_left() {
    let sandbox = scenario("killed", "10m");
    let running = running(&sandbox, "killed");
    sandbox.run(&["live", "--cleanup", "--url", &kafka_url()]).ended(0, &["0 unfinished runs"]);
    running.signal("KILL");
    running.wait();
    sandbox.run(&["live", "--cleanup", "--url", &kafka_url()]).ended(0, &["1 unfinished run "]);
    gone("killed");
}

fn secured(sandbox: &Sandbox, change: (&str, &str)) -> Ran {
    let folder = std::env::var("QUEUELAB_TEST_KAFKA_TLS").expect("QUEUELAB_TEST_KAFKA_TLS names the broker's folder");
    let read = |name| std::fs::read_to_string(format!("{folder}/{name}")).unwrap();
    std::fs::write(sandbox.path("client.properties"), read("client.properties").replace(change.0, change.1)).unwrap();
    sandbox.run(&["live", "scenario.toml", "--url", read("tls-url").trim(), "--client-config", "client.properties"])
}

#[test]
#[ignore = "needs a broker"]
fn it_logs_in_with_the_java_clients_properties() {
    let sandbox = scenario("secured", "2s");
    secured(&sandbox, ("", "")).ended(0, &["Kafka"]).never_said("s3cr3t");
    for file in sandbox.files().into_iter().filter(|file| !file.ends_with("client.properties")) {
        assert!(!std::fs::read_to_string(&file).unwrap().contains("s3cr3t"), "{}", file.display());
    }
}

#[test]
#[ignore = "needs a broker"]
fn a_failed_login_names_its_cause_and_not_the_password() {
    let sandbox = scenario("refused", "2s");
    secured(&sandbox, ("s3cr3t", "wr0ng")).ended(3, &["check the user, the password"]).never_said("wr0ng");
    secured(&sandbox, ("ssl.truststore", "#")).ended(3, &["add --ca FILE"]).never_said("s3cr3t");
}

#[test]
fn what_cannot_work_is_refused_before_it_connects() {
    let sandbox = scenario("t", "1s");
    // Nothing answers here, and the test owns the port.
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("kafka://{}", port.local_addr().unwrap());
    let live = |url: &str, more: &[&str]| sandbox.run(&[&["live", "scenario.toml", "--url", url], more].concat());
    live(&url.replace("//", "//user:s3cr3t@"), &[]).ended(2, &["--client-config"]).never_said("s3cr3t");
    live(&url, &["--set", "consumer.t.retry={attempts=3, via='retry-topics'}"]).ended(2, &["retry topics"]);
    live(&url, &["--set", "event.e={at=0, restart='kill'}"]).ended(2, &["`restart`"]);
    live(&url, &["--set", "consumer.t.max_poll_interval=2s"]).ended(2, &["under 6s"]);
    for (properties, words) in [
        ("sasl.password=s3cr3t", "security.protocol"),
        ("security.protocol=s3cr3t", "`security.protocol`"),
        ("security.protocol=SSL\nsasl.password-s3cr3t", "has no value"),
        ("security.protocol=SSL\nssl.truststore.location=a.jks\nssl.truststore.password=s3cr3t", "only Java reads"),
        ("security.protocol=SASL_SSL\nsasl.jaas.config=Module required keyTab=\"s3cr3t\";", "PLAIN or SCRAM"),
    ] {
        std::fs::write(sandbox.path("client.properties"), properties).unwrap();
        live(&url, &["--client-config", "client.properties"]).ended(2, &[words]).never_said("s3cr3t");
    }
}
