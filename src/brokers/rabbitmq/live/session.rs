//! A logged-in RabbitMQ, which declares each run's topology and removes it afterwards.

use tokio::runtime::Runtime;

use super::amqp::Observation;
use super::amqp::endpoint::{AmqpResult, Endpoint, Greeting, LazyConnection, with_timeout};
use super::amqp::topology::{Declaration, Names};
use super::external::{self, AmqpLink};
use super::transport::AmqpTransport;
use crate::base::failure::{Failure, Stopped};
use crate::base::problem::Problem;
use crate::base::time::Time;
use crate::engine::live::journal::Journal;
use crate::engine::live::{self, BacklogLimit, LiveRun, Observations, Reporter, RunOptions, Session};
use crate::results::Measured;
use crate::scenario::lanes::Lanes;
use crate::scenario::{Override, Scenario};

pub struct AmqpSession {
    pub(super) runtime: Runtime,
    pub(super) endpoint: Endpoint,
    greeting: Greeting,
    /// Half of what the broker allows, because closed channels are given back late.
    pub(super) channels_per_connection: u32,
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
        let greeting = runtime.block_on(endpoint.greeting());
        let greeting = greeting.map_err(|error| {
            stopped(format!("cannot reach a broker at {endpoint}: {error}"), endpoint.advice(&error))
        })?;
        let login = runtime.block_on(async {
            let connection = endpoint.connect().await?;
            with_timeout(connection.close(200, "done".into())).await.map(|()| connection.configuration().channel_max())
        });
        let channel_max = login.map_err(|error| {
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
        Ok(Self {
            runtime,
            endpoint,
            greeting,
            channels_per_connection: (u32::from(channel_max) / 2).clamp(1, 1000),
            interruptions,
        })
    }

    /// The modelled version that is nearest to the broker's.
    pub(super) fn modelled_version(&self) -> &'static str {
        let mut numbers = self.greeting.version.split('.').map(|number| number.parse::<u32>().unwrap_or(0));
        match (numbers.next(), numbers.next()) {
            _ if self.greeting.product != "RabbitMQ" => "4.2",
            (Some(..4) | None, _) => "3.13",
            (Some(4), Some(..3) | None) => "4.2",
            _ => "4.3",
        }
    }

    fn remove(&self, journal: Journal<Names>) -> Result<(), Stopped> {
        let mut link = LazyConnection::new(&self.endpoint, &Reporter::channel().0);
        let removed = self.runtime.block_on(async {
            if let Err(error) = journal.names.delete(&link.channel().await?).await {
                // A login that may not delete anything has declared nothing either.
                if !error.contains("ACCESS_REFUSED") || journal.names.are_on(&link.channel().await?).await {
                    return Err(error);
                }
            }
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
            let declared = Declaration {
                channel: &link.channel().await?,
                scenario,
                lanes: &lanes,
                names,
                has_several_nodes: self.endpoint.has_several_nodes(),
            }
            .declare()
            .await;
            link.close().await;
            Ok(declared)
        });
        let done = match declared {
            Ok(Ok(())) => work(names, &reporter, &observations)
                .map_err(|error| stopped(format!("the run failed: {error}"), "").into()),
            Ok(Err(error)) if error.contains("ACCESS_REFUSED") => {
                let problem = Problem::new(format!("the login may not declare the run's queues: {error}"));
                Err(problem.help("give it the configure, write and read permissions for ^queuelab\\..*").into())
            }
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
    fn product(&self) -> &str {
        &self.greeting.product
    }

    fn version(&self) -> &str {
        &self.greeting.version
    }

    fn overrides(&self, rtt: Option<Time>) -> Result<Vec<Override>, Problem> {
        let settings = [format!("broker.version='{}'", self.modelled_version())].into_iter();
        let settings = settings.chain(rtt.map(|rtt| format!("broker.rtt={}us", rtt / 1000)));
        settings.map(|setting| Override::parse("the broker", &setting)).collect()
    }

    fn check_topology(&self, scenario: &Scenario) -> Result<(), Failure> {
        if scenario.is_external() {
            let checked = self.runtime.block_on(external::check(self, scenario));
            return Ok(checked.map_err(|error| stopped(format!("cannot reach the broker: {error}"), ""))??);
        }
        self.with_topology(scenario, |_, _, _| Ok(()))
    }

    fn run(&self, scenario: &Scenario, options: RunOptions) -> Result<LiveRun<Measured>, Failure> {
        if scenario.is_external() {
            self.check_topology(scenario)?;
            let connect = |ids: &_, reporter| self.runtime.block_on(AmqpLink::connect(self, scenario, ids, reporter));
            let run = live::external::run(scenario, options, connect);
            return run.map_err(|error| stopped(format!("the run failed: {error}"), "").into());
        }
        self.with_topology(scenario, |names, reporter, observations| {
            live::run(scenario, options, observations, |ctx| AmqpTransport::connect(ctx, self, names, reporter.clone()))
        })
    }

    fn measure_rtt(&self, scenario: &Scenario) -> Result<Time, Failure> {
        let mut consumed = scenario.consumers.iter().flat_map(|consumer| &consumer.from);
        self.probe_rtt(consumed.any(|&queue| scenario.queues[queue].quorum))
    }

    fn calibrate(&self, scenario: Option<&Scenario>, limit: BacklogLimit) -> Result<String, Failure> {
        self.broker_table(scenario, limit)
    }

    fn clean_up(&self) -> Result<usize, Stopped> {
        let journals = Journal::<Names>::abandoned();
        let mut journals =
            journals.map_err(|error| stopped(format!("cannot read the notes of earlier runs: {error}"), ""))?;
        // A run's names are on no other cluster, so they show that a note with another node's address is for this one.
        let mut link = LazyConnection::new(&self.endpoint, &Reporter::channel().0);
        journals.retain(|journal| {
            let is_here = async { Some(journal.names.are_on(&link.channel().await.ok()?).await) };
            journal.broker == self.endpoint.to_string() || self.runtime.block_on(is_here) == Some(true)
        });
        self.runtime.block_on(link.close());
        // One that fails must not keep the others from being removed.
        let removed = Vec::from_iter(journals.into_iter().map(|journal| self.remove(journal)));
        removed.into_iter().try_fold(0, |count, removed| removed.map(|()| count + 1))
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
