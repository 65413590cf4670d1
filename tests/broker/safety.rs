//! However a run ends, it leaves nothing of its own on the broker and touches nothing else.

use lapin::options::*;
use lapin::{Channel, Connection, ExchangeKind};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::support::*;

const BYSTANDER_BODIES: [&str; 3] = ["one", "two", "three"];

/// A run on a broker that already has a queue of the very name that the scenario uses, and one with live mode's prefix.
struct Fixture {
    sandbox: Sandbox,
    connection: Connection,
    runtime: Runtime,
    bystanders: [String; 2],
    /// The run's queues and exchanges.
    declared: Vec<String>,
}

impl Fixture {
    /// Returns once the run's load has started.
    fn begin(test: &str, duration: &str) -> (Self, Running) {
        let name = format!("{test}-{}", std::process::id());
        let sandbox = Sandbox::new(&format!(
            "duration = '{duration}'
            exchange.x = {{ type = 'fanout' }}
            queue.{name} = {{ bind = [{{ exchange = 'x' }}] }}
            queue.backlog = {{ type = 'quorum', bind = [{{ exchange = 'x' }}] }}
            producer.app = {{ exchange = 'x', rate = '50/s' }}
            consumer.worker = {{ from = '{name}', prefetch = 5, failure = '20%', retry = {{ attempts = 2, via = 'delay-queue' }} }}"
        ));
        let runtime = Runtime::new().unwrap();
        let connection =
            runtime.block_on(async { Connection::connect(&broker_url(), Default::default()).await }).unwrap();
        let bystanders = [format!("queuelab.{name}"), name];
        let mut fixture = Self { sandbox, connection, runtime, bystanders, declared: Vec::new() };
        fixture.bystanders.iter().for_each(|queue| fixture.fill(queue));

        let running = fixture.sandbox.start(&["live", "scenario.toml", "--out", "out", "--url", &broker_url()]);
        fixture.declared = eventually("the load to start", || {
            let names = fixture.names_in_journal();
            let backlog = names.iter().find(|name| name.ends_with(".q1.backlog"))?;
            (fixture.depth(backlog)? > 0).then_some(names)
        });
        assert_eq!(fixture.still_there(), fixture.declared);
        (fixture, running)
    }

    /// On a channel of its own, because an error closes it.
    fn ask<T>(&self, question: impl AsyncFnOnce(&Channel) -> lapin::Result<T>) -> Option<T> {
        self.runtime.block_on(async {
            match question(&self.connection.create_channel().await.unwrap()).await {
                Err(error) if error.to_string().contains("NOT_FOUND") => None,
                answer => Some(answer.unwrap()),
            }
        })
    }

    fn fill(&self, queue: &str) {
        let filled = self.ask(async |channel| {
            channel.confirm_select(Default::default()).await?;
            channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), Default::default()).await?;
            for body in BYSTANDER_BODIES.map(str::as_bytes) {
                channel
                    .basic_publish("".into(), queue.into(), Default::default(), body, Default::default())
                    .await?
                    .await?;
            }
            Ok(())
        });
        filled.unwrap();
    }

    fn depth(&self, queue: &str) -> Option<u32> {
        let options = QueueDeclareOptions { passive: true, ..Default::default() };
        let found = self.ask(async |channel| channel.queue_declare(queue.into(), options, Default::default()).await);
        found.map(|queue| queue.message_count())
    }

    fn has_exchange(&self, name: &str) -> bool {
        let options = ExchangeDeclareOptions { passive: true, ..Default::default() };
        self.ask(async |channel| {
            channel.exchange_declare(name.into(), ExchangeKind::Direct, options, Default::default()).await
        })
        .is_some()
    }

    fn delete_queue(&self, name: &str) {
        self.ask(async |channel| channel.queue_delete(name.into(), Default::default()).await).unwrap();
    }

    /// AMQP cannot list what a broker has, so the names come from the run's own note.
    fn names_in_journal(&self) -> Vec<String> {
        let notes = self.sandbox.files().into_iter().filter(|file| file.starts_with(self.sandbox.path("home")));
        let text: String = notes.flat_map(std::fs::read_to_string).collect();
        text.split('"').filter(|word| word.starts_with("queuelab.")).map(String::from).collect()
    }

    fn declared_as(&self, ending: &str) -> &str {
        self.declared.iter().find(|name| name.ends_with(ending)).unwrap()
    }

    fn still_there(&self) -> Vec<String> {
        self.declared.iter().filter(|name| self.depth(name).is_some() || self.has_exchange(name)).cloned().collect()
    }

    fn clean_up(&self) -> Ran {
        self.sandbox.run(&["live", "--cleanup", "--url", &broker_url()])
    }

    fn assert_partial_report(&self, cause: &str) {
        let report: Value = serde_json::from_str(&self.sandbox.read("out/results.json")).unwrap();
        let note = report["live"]["notes"][0].as_str().unwrap();
        assert!(note.contains("partial") && note.contains(cause), "{note}");
        assert!(report["variants"][0]["results"]["total"]["messages"].as_f64().unwrap() > 0.0);
        assert!(self.sandbox.read("out/report.html").contains("partial"));
    }

    fn assert_as_before(&self) {
        assert_eq!(self.still_there(), [""; 0]);
        assert_eq!(self.names_in_journal(), [""; 0]);
        for queue in &self.bystanders {
            let take = || {
                let options = BasicGetOptions { no_ack: true };
                self.ask(async |channel| channel.basic_get(queue.as_str().into(), options).await).unwrap()
            };
            let left: Vec<_> = std::iter::from_fn(take).map(|got| (got.data.clone(), got.redelivered)).collect();
            assert_eq!(left, BYSTANDER_BODIES.map(|body| (body.into(), false)));
            self.delete_queue(queue);
        }
    }
}

#[test]
#[ignore = "needs a broker"]
fn after_success() {
    let (fixture, running) = Fixture::begin("success", "6s");
    let url = broker_url();
    let password = url.rsplit_once('@').unwrap().0.rsplit_once(':').unwrap().1;
    running.wait().ended(0, &["report.html"]).never_said(password);
    for file in fixture.sandbox.files() {
        assert!(!std::fs::read_to_string(&file).unwrap().contains(password), "{}", file.display());
    }
    fixture.assert_as_before();
}

#[test]
#[ignore = "needs a broker"]
fn after_ctrl_c() {
    let (fixture, running) = Fixture::begin("interrupt", "2m");
    running.signal("INT");
    running.wait().ended(3, &["interrupted"]);
    fixture.assert_partial_report("interrupted");
    fixture.assert_as_before();
}

#[test]
#[ignore = "needs a broker"]
fn after_a_queue_is_deleted() {
    let (fixture, running) = Fixture::begin("queue", "2m");
    fixture.delete_queue(fixture.declared_as(".q1.backlog"));
    running.wait().ended(3, &["deleted"]);
    fixture.assert_partial_report("deleted");
    fixture.assert_as_before();
}

#[test]
#[ignore = "needs a broker"]
fn after_a_channel_error() {
    let (fixture, running) = Fixture::begin("exchange", "2m");
    let exchange = fixture.declared_as(".x0.x");
    fixture.ask(async |channel| channel.exchange_delete(exchange.into(), Default::default()).await).unwrap();
    running.wait().ended(3, &["no exchange"]);
    fixture.assert_partial_report("channel");
    fixture.assert_as_before();
}

#[test]
#[ignore = "needs a broker"]
fn after_a_kill_and_a_cleanup() {
    let (fixture, running) = Fixture::begin("kill", "2m");
    fixture.clean_up().ended(0, &["0 unfinished runs"]);
    running.signal("KILL");
    assert_eq!(running.wait().status, None);
    assert_eq!(fixture.still_there(), fixture.declared);
    fixture.clean_up().ended(0, &["1 unfinished run "]);
    fixture.assert_as_before();
}
