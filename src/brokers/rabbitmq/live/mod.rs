//! Runs a scenario against a real RabbitMQ, with the same clients and metrics as the simulator.

mod amqp;
mod books;
mod bridge;
mod calibrate;
mod driver;
mod journal;
mod mail;
mod run;
mod support;

use std::sync::mpsc::{Receiver, channel};
use std::time::Instant;

use tokio::runtime::Runtime;

pub use self::amqp::endpoint::Endpoint;
use self::amqp::endpoint::{Attempt, Link};
use self::amqp::topology::{Declaration, Names};
use self::amqp::{News, Reporter};
use self::journal::Journal;
pub use self::support::check;
use crate::base::failure::{Failure, Stopped};
use crate::base::problem::Problem;
use crate::engine::metrics::Trace;
use crate::results::Outcome;
use crate::scenario::lanes::Lanes;
use crate::scenario::{Override, Scenario};
use crate::study::{Progress, Summary, Trial, seed_of_run};

/// A broker that has answered and accepted the login.
pub struct Session {
    runtime: Runtime,
    endpoint: Endpoint,
    pub version: String,
    interruptions: tokio::sync::watch::Receiver<u32>,
}

/// What a live run measured, and what a reader should know about it.
pub struct LiveRun<T> {
    pub measured: T,
    pub notes: Vec<String>,
    /// Why it ended before its time. The results then cover the part that ran.
    pub cut_short: Option<String>,
}

fn stopped(cause: String, fix: &str) -> Stopped {
    Stopped { cause, fix: fix.into() }
}

impl Session {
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
    pub fn modelled_version(&self) -> &'static str {
        let mut numbers = self.version.split('.').map(|number| number.parse::<u32>().unwrap_or(0));
        match (numbers.next(), numbers.next()) {
            (Some(..4) | None, _) => "3.13",
            (Some(4), Some(..3) | None) => "4.2",
            _ => "4.3",
        }
    }

    /// What makes a scenario describe this broker.
    pub fn overrides(&self, rtt: Option<crate::base::time::Time>) -> Result<Vec<Override>, Problem> {
        let settings = [format!("broker.version='{}'", self.modelled_version())].into_iter();
        let settings = settings.chain(rtt.map(|rtt| format!("broker.rtt={}us", rtt / 1000)));
        settings.map(|setting| Override::parse("the broker", &setting)).collect()
    }

    /// Declares and removes a scenario's topology, to learn whether this broker can provide it.
    pub fn rehearse(&self, scenario: &Scenario) -> Result<(), Failure> {
        self.with_topology(scenario, |_, _, _| Ok(()))
    }

    /// Runs all of a trial's `runs`, one after another.
    pub fn run(
        &self,
        trial: &Trial,
        mut trace: Option<Trace>,
        progress: Progress,
    ) -> Result<LiveRun<Outcome>, Failure> {
        let runs = trial.scenario.runs;
        let scenario = |run| Scenario { seed: seed_of_run(trial.scenario.seed, run), ..trial.scenario.clone() };
        let progress = |share: f64| progress(share / runs as f64);
        let LiveRun { measured, mut notes, mut cut_short } =
            self.run_once(&scenario(0), trace.take(), true, &progress)?;
        let mut trial = trial.clone();
        trial.scenario.duration = crate::base::time::from_nanos(measured.series.times.last().unwrap_or(&0.0) * 1e9);
        let mut summary = Summary::new(measured);
        for run in 1..runs {
            if cut_short.is_some() {
                break;
            }
            let next = match self.run_once(&scenario(run), None, true, &progress) {
                Err(Failure::Stopped(Stopped { cause, .. })) => {
                    cut_short = Some(cause);
                    break;
                }
                next => next?,
            };
            notes.extend(next.notes.into_iter().map(|note| format!("Run {}: {note}", run + 1)));
            cut_short = next.cut_short;
            if cut_short.is_none() {
                summary.add(next.measured);
            }
        }
        let (measured, per_run) = summary.finish();
        Ok(LiveRun { measured: trial.judge(measured, per_run), notes, cut_short })
    }

    /// Removes what earlier runs against this broker left behind. Returns how many there were.
    pub fn clean_up(&self) -> Result<usize, Stopped> {
        let journals = Journal::abandoned(&self.endpoint.to_string());
        let journals =
            journals.map_err(|error| stopped(format!("cannot read the notes of earlier runs: {error}"), ""))?;
        let count = journals.len();
        journals.into_iter().try_for_each(|journal| self.remove(journal)).map(|()| count)
    }

    fn remove(&self, journal: Journal) -> Result<(), Stopped> {
        let mut link = Link::new(&self.endpoint, &Reporter(channel().0));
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
        work: impl FnOnce(&Names, &Reporter, &Receiver<(Instant, Vec<News>)>) -> Attempt<T>,
    ) -> Result<T, Failure> {
        let lanes = Lanes::new(scenario);
        let journal = Journal::begin(&self.endpoint.to_string(), |run| Names::new(run, scenario, &lanes));
        let journal =
            journal.map_err(|error| stopped(format!("cannot keep a note of what the run declares: {error}"), ""))?;
        let (sender, news) = channel();
        let (reporter, names) = (Reporter(sender), &journal.names);
        let mut link = Link::new(&self.endpoint, &reporter);
        let declared = self.runtime.block_on(async {
            let declared =
                Declaration { channel: &link.channel().await?, scenario, lanes: &lanes, names }.declare().await;
            link.close().await;
            Ok(declared)
        });
        let done = match declared {
            Ok(Ok(())) => {
                work(names, &reporter, &news).map_err(|error| stopped(format!("the run failed: {error}"), "").into())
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
