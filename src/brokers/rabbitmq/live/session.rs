//! A logged-in RabbitMQ, which declares each run's topology and removes it afterwards.

use tokio::runtime::Runtime;

use super::amqp::Observation;
use super::amqp::endpoint::{AmqpResult, Endpoint, LazyConnection};
use super::amqp::topology::{Declaration, Names};
use super::transport::AmqpTransport;
use crate::base::failure::{Failure, Stopped};
use crate::base::problem::Problem;
use crate::base::time::Time;
use crate::engine::live::journal::Journal;
use crate::engine::live::{self, LiveRun, Observations, Reporter, RunOptions, Session};
use crate::results::Measured;
use crate::scenario::lanes::Lanes;
use crate::scenario::{Override, Scenario};

pub struct AmqpSession {
    pub(super) runtime: Runtime,
    pub(super) endpoint: Endpoint,
    version: String,
    /// Counts Ctrl-C and SIGTERM.
    pub(super) interruptions: tokio::sync::watch::Receiver<u32>,
}

fn stopped(cause: String, fix: &str) -> Stopped {
    Stopped { cause, fix: fix.into() }
}

impl AmqpSession {
    /// From here on, Ctrl-C and SIGTERM end a run tidily and do not kill the process.
    pub fn open(endpoint: Endpoint) -> Result<Self, Stopped> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| stopped(format!("cannot start a thread: {error}"), ""))?;
        let version = runtime.block_on(endpoint.version()).map_err(|error| {
            let is_tls = error.contains("certificate");
            let fix = if is_tls {
                "to trust a private authority, add --ca FILE"
            } else {
                "check the URL's scheme, host and port"
            };
            stopped(format!("cannot reach a broker at {endpoint}: {error}"), fix)
        })?;
        let login = runtime
            .block_on(async { endpoint.connect().await?.close(200, "done".into()).await.map_err(|e| e.to_string()) });
        login.map_err(|error| {
            stopped(
                format!("the broker at {endpoint} refused the login: {error}"),
                "check the user, the password and the virtual host",
            )
        })?;
        let (interrupt, interruptions) = tokio::sync::watch::channel(0);
        runtime.spawn(async move {
            while interruption().await.is_ok() {
                interrupt.send_modify(|count| *count += 1);
            }
        });
        Ok(Self { runtime, endpoint, version, interruptions })
    }

    /// The modelled version that is nearest to the broker's.
    pub(super) fn modelled_version(&self) -> &'static str {
        let mut numbers = self.version.split('.').map(|number| number.parse::<u32>().unwrap_or(0));
        match (numbers.next(), numbers.next()) {
            (Some(..4) | None, _) => "3.13",
            (Some(4), Some(..3) | None) => "4.2",
            _ => "4.3",
        }
    }

    fn remove(&self, journal: Journal<Names>) -> Result<(), Stopped> {
        let mut link = LazyConnection::new(&self.endpoint, &Reporter::channel().0);
        let removed = self.runtime.block_on(async {
            journal.names.delete(&link.channel().await?).await?;
            link.close().await;
            journal.finish().map_err(|error| error.to_string())
        });
        removed.map_err(|error| {
            stopped(
                format!("cannot remove the run's queues: {error}"),
                "when the broker is back, run `queuelab live --cleanup`",
            )
        })
    }

    fn with_topology<T>(
        &self,
        scenario: &Scenario,
        work: impl FnOnce(&Names, &Reporter<Observation>, &Observations<Observation>) -> AmqpResult<T>,
    ) -> Result<T, Failure> {
        let lanes = Lanes::new(scenario);
        let journal = Journal::begin(&self.endpoint.to_string(), |run| Names::new(run, scenario, &lanes));
        let journal =
            journal.map_err(|error| stopped(format!("cannot keep a note of what the run declares: {error}"), ""))?;
        let (reporter, observations) = Reporter::channel();
        let names = &journal.names;
        let mut link = LazyConnection::new(&self.endpoint, &reporter);
        let declared = self.runtime.block_on(async {
            let declared =
                Declaration { channel: &link.channel().await?, scenario, lanes: &lanes, names }.declare().await;
            link.close().await;
            Ok(declared)
        });
        let done = match declared {
            Ok(Ok(())) => work(names, &reporter, &observations)
                .map_err(|error| stopped(format!("the run failed: {error}"), "").into()),
            Ok(Err(error)) => Err(Problem::new(format!("this broker cannot provide the scenario: {error}")).into()),
            Err::<_, String>(error) => Err(stopped(format!("cannot reach the broker: {error}"), "").into()),
        };
        // What has been measured is worth more than an error, so a failure to clean up only adds a warning.
        if let Err(Stopped { cause, fix }) = self.remove(journal) {
            let _ = std::io::Write::write_fmt(&mut std::io::stderr(), format_args!("warning: {cause}; {fix}\n"));
        }
        done
    }
}

impl Session for AmqpSession {
    fn version(&self) -> &str {
        &self.version
    }

    fn overrides(&self, rtt: Option<Time>) -> Result<Vec<Override>, Problem> {
        let settings = [format!("broker.version='{}'", self.modelled_version())].into_iter();
        let settings = settings.chain(rtt.map(|rtt| format!("broker.rtt={}us", rtt / 1000)));
        settings.map(|setting| Override::parse("the broker", &setting)).collect()
    }

    fn check_topology(&self, scenario: &Scenario) -> Result<(), Failure> {
        self.with_topology(scenario, |_, _, _| Ok(()))
    }

    fn run(&self, scenario: &Scenario, options: RunOptions) -> Result<LiveRun<Measured>, Failure> {
        self.with_topology(scenario, |names, reporter, observations| {
            live::run(scenario, options, observations, |ctx| AmqpTransport::connect(ctx, self, names, reporter.clone()))
        })
    }

    fn measure_rtt(&self, scenario: &Scenario) -> Result<Time, Failure> {
        let mut consumed = scenario.consumers.iter().flat_map(|consumer| &consumer.from);
        self.probe_rtt(consumed.any(|&queue| scenario.queues[queue].quorum))
    }

    fn calibrate(&self, scenario: Option<&Scenario>) -> Result<String, Failure> {
        self.broker_table(scenario)
    }

    fn clean_up(&self) -> Result<usize, Stopped> {
        let journals = Journal::abandoned(&self.endpoint.to_string());
        let journals =
            journals.map_err(|error| stopped(format!("cannot read the notes of earlier runs: {error}"), ""))?;
        let count = journals.len();
        journals.into_iter().try_for_each(|journal| self.remove(journal)).map(|()| count)
    }
}

#[cfg(unix)]
async fn interruption() -> std::io::Result<()> {
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    tokio::select! {
        interrupted = tokio::signal::ctrl_c() => interrupted,
        _ = terminate.recv() => Ok(()),
    }
}

#[cfg(not(unix))]
async fn interruption() -> std::io::Result<()> {
    tokio::signal::ctrl_c().await
}
