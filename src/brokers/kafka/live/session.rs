//! A Kafka that has answered. It makes each run's topics, and removes them and the run's groups afterwards.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::ClientContext;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication, TopicResult};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};
use serde::{Deserialize, Serialize};

use super::Endpoint;
use super::external::{self, KafkaLink};
use super::transport::KafkaTransport;
use crate::base::failure::{Failure, Stopped};
use crate::base::problem::Problem;
use crate::base::time::{MICROSECOND, MILLISECOND, NEVER, Time, from_nanos};
use crate::engine::live::journal::Journal;
use crate::engine::live::{self, BacklogLimit, LiveRun, Reporter, RunOptions, Session};
use crate::results::Measured;
use crate::scenario::{BASE, Override, Scenario, ScenarioFile};

/// What each exchange with the broker gets.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// A group can be deleted only once the sessions of its crashed and static members have ended.
const EMPTYING_MAX: Duration = Duration::from_secs(75);

pub struct KafkaSession {
    pub(super) endpoint: Endpoint,
    admin: AdminClient<LastError>,
    /// Set by Ctrl-C and SIGTERM.
    pub(super) interrupted: Arc<AtomicBool>,
}

/// What a run makes on the broker, by index in the scenario.
#[derive(Clone, Deserialize, Serialize)]
pub struct Names {
    pub topics: Vec<String>,
    pub groups: Vec<String>,
}

impl Names {
    /// Kafka allows few characters in a name, so the index tells those apart that would look the same.
    fn new(run: &str, scenario: &Scenario) -> Self {
        let name = |(index, own): (usize, &String)| {
            let own = String::from_iter(own.chars().take(100).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }));
            format!("queuelab.{run}.{index}.{own}")
        };
        Self {
            topics: scenario.topics.iter().map(|topic| &topic.name).enumerate().map(name).collect(),
            groups: scenario.consumers.iter().map(|consumer| &consumer.name).enumerate().map(name).collect(),
        }
    }
}

/// librdkafka says why it cannot connect only through this callback.
#[derive(Default)]
struct LastError(Mutex<String>);

impl ClientContext for LastError {
    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(Code::AllBrokersDown) {
            *self.0.lock().expect("nothing panics") = reason.into();
        }
    }
}

impl ProducerContext for LastError {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult, (): ()) {}
}

fn stopped(cause: String, fix: &str) -> Stopped {
    Stopped { cause, fix: fix.into() }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}

impl KafkaSession {
    /// From here on, Ctrl-C and SIGTERM end a run tidily and do not kill the process.
    pub fn open(endpoint: Endpoint) -> Result<Self, Stopped> {
        let unusable = |error| {
            let cause = format!("cannot set up a Kafka client: {}", endpoint.without_secrets(error));
            stopped(cause, "check the files that --client-config and --ca name")
        };
        let probe: BaseProducer<LastError> =
            endpoint.config().create_with_context(LastError::default()).map_err(unusable)?;
        if probe.client().fetch_cluster_id(PATIENCE).is_none() {
            probe.poll(Duration::from_millis(100));
            let reason = endpoint.without_secrets(probe.context().0.lock().expect("nothing panics"));
            let fix = match () {
                _ if reason.contains("certificate verify failed") => "to trust a private authority, add --ca FILE",
                _ if reason.contains("uthentication") => {
                    "check the user, the password and the mechanism in --client-config"
                }
                _ => "check the host and the port, and give any TLS or SASL settings with --client-config FILE",
            };
            let reason = if reason.is_empty() { "it did not answer".into() } else { reason };
            return Err(stopped(format!("cannot reach a broker at {endpoint}: {reason}"), fix));
        }
        let admin = endpoint.config().create_with_context(LastError::default()).map_err(unusable)?;
        let interrupted = Arc::new(AtomicBool::new(false));
        for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
            signal_hook::flag::register(signal, interrupted.clone())
                .map_err(|error| stopped(format!("cannot watch for Ctrl-C: {error}"), ""))?;
        }
        Ok(Self { endpoint, admin, interrupted })
    }

    fn create(&self, scenario: &Scenario, names: &Names) -> Result<(), Failure> {
        let retentions = scenario
            .topics
            .iter()
            .map(|it| if it.retention == NEVER { -1 } else { (it.retention / MILLISECOND) as i64 });
        let retentions = Vec::from_iter(retentions.map(|millis| millis.to_string()));
        let topics = scenario.topics.iter().zip(&names.topics).zip(&retentions).map(|((topic, name), retention)| {
            NewTopic::new(name, topic.partitions as i32, TopicReplication::Fixed(-1))
                .set("retention.ms", retention)
                .set("max.message.bytes", "2097152")
        });
        let created = block_on(self.admin.create_topics(&Vec::from_iter(topics), &options()));
        let created = created.map_err(|error| stopped(format!("cannot reach the broker: {error}"), ""))?;
        created.into_iter().try_for_each(|topic| topic.map(drop)).map_err(|(name, code)| {
            let problem = Problem::new(format!("this broker cannot provide the topic `{name}`: {code}"));
            match code {
                Code::TopicAuthorizationFailed => {
                    problem.help("the login needs all operations on the topics and groups with the prefix `queuelab.`")
                }
                _ => problem,
            }
            .into()
        })
    }

    /// `was_refused` says that the login could not make the topics. Then it need not be allowed to delete them.
    fn remove(&self, journal: Journal<Names>, was_refused: bool) -> Result<(), Stopped> {
        fn strs(names: &[String]) -> Vec<&str> {
            names.iter().map(String::as_str).collect()
        }
        let mut gone = vec![Code::UnknownTopicOrPartition, Code::GroupIdNotFound];
        gone.extend(was_refused.then_some(Code::TopicAuthorizationFailed));
        let check = |results: KafkaResult<Vec<TopicResult>>| {
            let codes = results.map_err(|error| error.rdkafka_error_code().unwrap_or(Code::Unknown))?;
            codes.into_iter().filter_map(Result::err).find(|it| !gone.contains(&it.1)).map_or(Ok(()), |it| Err(it.1))
        };
        let (Names { topics, groups }, deadline) = (&journal.names, Instant::now() + EMPTYING_MAX);
        let was_interrupted = self.interrupted.swap(false, Relaxed);
        let removed = check(block_on(self.admin.delete_topics(&strs(topics), &options()))).and_then(|()| {
            loop {
                if groups.is_empty() || was_refused {
                    return Ok(());
                }
                match check(block_on(self.admin.delete_groups(&strs(groups), &options()))) {
                    Err(
                        Code::NonEmptyGroup
                        | Code::OperationTimedOut
                        | Code::CoordinatorNotAvailable
                        | Code::NotCoordinator
                        | Code::CoordinatorLoadInProgress,
                    ) if Instant::now() < deadline && !self.interrupted.load(Relaxed) => {
                        std::thread::sleep(Duration::from_millis(250))
                    }
                    ended => return ended,
                }
            }
        });
        self.interrupted.fetch_or(was_interrupted, Relaxed);
        let removed =
            removed.map_err(|code| code.to_string()).and_then(|()| journal.finish().map_err(|it| it.to_string()));
        removed.map_err(|error| {
            stopped(
                format!("cannot remove the run's topics and groups: {error}"),
                "run `queuelab live --cleanup` later, with a login that may delete them",
            )
        })
    }

    fn failed(&self, error: impl ToString) -> Failure {
        stopped(format!("the run failed: {}", self.endpoint.without_secrets(error)), "").into()
    }

    fn with_topics<T>(
        &self,
        scenario: &Scenario,
        work: impl FnOnce(&Names) -> Result<T, String>,
    ) -> Result<T, Failure> {
        let journal = Journal::begin(&self.endpoint.to_string(), |run| Names::new(run, scenario))
            .map_err(|error| stopped(format!("cannot keep a note of what the run makes: {error}"), ""))?;

        let created = self.create(scenario, &journal.names);
        let was_refused = matches!(created, Err(Failure::BadInput(_)));
        let done = created.and_then(|()| work(&journal.names).map_err(|error| self.failed(error)));
        // What has been measured is worth more than an error, so a failure to clean up only adds a warning.
        if let Err(Stopped { cause, fix }) = self.remove(journal, was_refused) {
            let _ = std::io::Write::write_fmt(&mut std::io::stderr(), format_args!("warning: {cause}; {fix}\n"));
        }
        done
    }
}

impl Session for KafkaSession {
    fn product(&self) -> &str {
        "Kafka"
    }

    /// A broker does not tell its clients.
    fn version(&self) -> &str {
        ""
    }

    fn overrides(&self, rtt: Option<Time>) -> Result<Vec<Override>, Problem> {
        rtt.iter().map(|rtt| Override::parse("the broker", &format!("broker.rtt={}us", rtt / 1000))).collect()
    }

    fn check_topology(&self, scenario: &Scenario) -> Result<(), Failure> {
        if scenario.is_external() {
            return Ok(external::check(self, scenario).map_err(|error| self.failed(error))??);
        }
        // A check makes no groups.
        self.with_topics(&Scenario { consumers: Vec::new(), ..scenario.clone() }, |_| Ok(()))
    }

    fn run(&self, scenario: &Scenario, options: RunOptions) -> Result<LiveRun<Measured>, Failure> {
        if scenario.is_external() {
            self.check_topology(scenario)?;
            let connect =
                |ids: &_, reporter| KafkaLink::connect(self, scenario, ids, reporter).map_err(|it| it.to_string());
            return live::external::run(scenario, options, connect).map_err(|error| self.failed(error));
        }
        self.with_topics(scenario, |names| {
            let (reporter, observations) = Reporter::channel();
            live::run(scenario, options, &observations, |ctx| KafkaTransport::connect(ctx, self, names, reporter))
        })
    }

    /// From a send to its handler, with no linger.
    fn measure_rtt(&self, _: &Scenario) -> Result<Time, Failure> {
        let probe = "duration = '2s'\nwarmup = '1s'\nbroker.kind = 'kafka'\ntopic.probe.partitions = 1\n\
            producer.probe = { to = 'probe', rate = '50/s', arrivals = 'constant', linger = 0 }\nconsumer.probe.from = 'probe'";
        let run = self.run(&ScenarioFile::parse(probe)?.scenario(BASE, &[])?, RunOptions::default())?;
        let latency = run.measured.results.value("total.latency.p50");
        match run.cut_short.or(latency.is_nan().then(|| "no record of the probe came back".into())) {
            Some(cause) => Err(stopped(cause, "").into()),
            None => Ok(from_nanos(latency * 1e9).next_multiple_of(10 * MICROSECOND)),
        }
    }

    fn calibrate(&self, _: Option<&Scenario>, _: BacklogLimit) -> Result<String, Failure> {
        Ok(format!("[broker]\nkind = \"kafka\"\nrtt = \"{}us\"\n", self.measure_rtt(&Scenario::default())? / 1000))
    }

    fn clean_up(&self) -> Result<usize, Stopped> {
        let mut journals = Journal::<Names>::abandoned()
            .map_err(|error| stopped(format!("cannot read the notes of earlier runs: {error}"), ""))?;
        // A topic's name is in no other cluster, so it shows that a note with another address is for this one.
        let has_topic = |name: &String| {
            let found = self.admin.inner().fetch_metadata(Some(name), PATIENCE);
            found.is_ok_and(|found| found.topics().iter().any(|topic| topic.error().is_none()))
        };
        journals.retain(|it| it.broker == self.endpoint.to_string() || it.names.topics.first().is_some_and(has_topic));
        let count = journals.len();
        journals.into_iter().try_for_each(|journal| self.remove(journal, false)).map(|()| count)
    }
}
