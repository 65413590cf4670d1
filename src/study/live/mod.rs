//! Runs trials on a real broker, one after another, judges them, and compares them with the simulation.

mod limit;
mod model;

pub use self::limit::LimitSearch;
use super::{Progress, Summary, Trial, Watch, agreement, seed_of_run, simulate};
use crate::analysis::findings::findings;
use crate::base::failure::{Failure, Stopped};
use crate::base::problem::Problem;
use crate::base::time::{from_nanos, seconds};
use crate::base::units::{Unit, show_time};
use crate::brokers::{self, LiveSupport};
use crate::engine::live::{BacklogLimit, LiveMode, LiveRun, RunOptions, Session, Status, external, support};
use crate::engine::metrics::TraceWriter;
use crate::results::{Live, Measured, Outcome};
use crate::scenario::{Override, Producer, Scenario};

/// The generator's own delay gets a note from this share of the p99 latency.
const GENERATOR_SHARE: f64 = 0.1;

fn modes() -> impl Iterator<Item = &'static LiveMode> {
    brokers::ALL.iter().filter_map(|it| if let LiveSupport::Built(mode) = it.live { Some(mode) } else { None })
}

pub fn example_urls() -> Vec<&'static str> {
    modes().map(|mode| mode.example_url).collect()
}

/// The live mode that a URL asks for. One that fits none goes to the first, whose error shows how to write it.
pub fn mode_for(url: &str) -> Result<&'static LiveMode, Problem> {
    let fits = |schemes: &[&str]| schemes.iter().any(|scheme| url.starts_with(scheme));
    let missing = brokers::ALL.iter().find_map(|broker| match broker.live {
        LiveSupport::NeedsFeature { feature, schemes }
            if fits(schemes) || modes().next().is_none() && url.is_empty() =>
        {
            Some((broker.dialect.kind.product(), feature))
        }
        _ => None,
    });
    if let Some((product, feature)) = missing {
        let help = format!("build it again with `--features {feature}`, or without `--no-default-features`");
        return Err(Problem::new(format!("this build of queuelab has no live mode for {product}")).help(help));
    }
    let mode = modes().find(|mode| fits(mode.schemes)).or(modes().next());
    mode.ok_or_else(|| {
        Problem::new("this build of queuelab has no live mode").help("build it without `--no-default-features`")
    })
}

/// Refuses what `mode` cannot run, before anything connects.
pub fn check(mode: &LiveMode, trial: &Trial) -> Result<(), Problem> {
    let scenario = &trial.scenario;

    let obstacle = match brokers::of(scenario).live {
        LiveSupport::Built(own) if std::ptr::eq(own, mode) && scenario.is_external() => external::obstacle(scenario),
        LiveSupport::Built(own) if std::ptr::eq(own, mode) => (mode.obstacle)(scenario),
        _ => Some((
            format!("the URL is for {}, and the scenario is for {}", mode.product, scenario.broker.kind.product()),
            match brokers::of(scenario).live {
                LiveSupport::None => "live mode cannot drive this broker; simulate it with `run`",
                _ => "give the URL of a broker of that kind",
            },
        )),
    };
    match obstacle {
        Some((what, fix)) => Err(Problem::new(format!("live mode cannot run `{}`: {what}", trial.name)).help(fix)),
        None => support::check_conditions(scenario),
    }
}

/// Simulates a trial, and refuses it if its backlog would be too large for a broker that others use.
pub fn check_backlog(trial: &Trial, limit: BacklogLimit) -> Result<(), Failure> {
    let results = simulate(&trial.scenario, Watch::default())?.results;
    let backlog =
        results.value("total.backlog_max").max(results.value("total.unfinished") + results.value("total.parked"));
    if backlog <= limit.messages(&trial.scenario) as f64 {
        return Ok(());
    }
    let (name, backlog, limit) = (&trial.name, Unit::Count.show(backlog), limit.describe(&trial.scenario));
    let problem = Problem::new(format!(
        "in a simulation, `{name}` leaves {backlog} messages in the broker, which is above {limit}"
    ));
    Err(problem
        .help("lower the rate or the duration; if the broker has the room, raise the limit, as in --max-backlog 1GiB")
        .into())
}

/// For each producer that sends to the user's own service, a sentence on what it will send where.
pub(super) fn announcements(scenario: &Scenario) -> Vec<String> {
    let sentence = |producer: &Producer| {
        let (kind, name) = scenario.target_of(producer);
        let load = match producer.rate.is_finite() {
            true if producer.callers.is_some() => "each client waits for its reply before it sends again".into(),
            true => format!(
                "{} for {}",
                Unit::PerSecond.show(producer.rate),
                show_time(producer.stop.min(scenario.duration).saturating_sub(producer.start))
            ),
            false => format!("{} at once", Unit::Count.show(producer.count as f64)),
        };
        let part = scenario
            .shard
            .map(|shard| format!(", of which this part sends one in {}", shard.count))
            .unwrap_or_default();
        format!(
            "Sending messages of {} to the existing {kind} {name:?}: {load}{part}.",
            bytesize::ByteSize(producer.size)
        )
    };
    scenario.producers.iter().filter(|producer| scenario.is_existing(producer.to)).map(sentence).collect()
}

/// What is wrong with the user's own service, if anything is.
pub(super) fn service_note(scenario: &Scenario, measured: &Measured) -> Option<String> {
    const NO_REPLY: &str = "No reply came within the run, so the latencies are only lower bounds. Check that each reply holds the message's id.";
    match measured.results.value("total.succeeded") == 0.0 {
        true => Some(NO_REPLY.into()),
        false => limit::growth(scenario, measured).map(|growth| format!("Your service did not keep up: {growth}.")),
    }
}

/// Who hears of a run as it goes, and when it must stop.
#[derive(Clone, Copy)]
pub struct Oversight<'a> {
    pub progress: Progress<'a>,
    pub status: &'a dyn Fn(Status),
    pub announce: &'a dyn Fn(&str),
    pub max_backlog: BacklogLimit,
}

impl Default for Oversight<'_> {
    fn default() -> Self {
        Self { progress: &|_| {}, status: &|_| {}, announce: &|_| {}, max_backlog: BacklogLimit::default() }
    }
}

/// Runs all of a trial's `runs`, tracing the first.
pub fn run_trial(
    session: &dyn Session,
    trial: &Trial,
    trace: Option<TraceWriter>,
    oversight: Oversight,
) -> Result<LiveRun<Outcome>, Failure> {
    let (runs, Oversight { progress, status, announce, max_backlog }) = (trial.scenario.runs, oversight);
    announcements(&trial.scenario).iter().for_each(|sentence| announce(sentence));
    let progress = |share: f64| progress(share / runs as f64);
    let run_once = |run, trace| {
        let scenario = Scenario { seed: seed_of_run(trial.scenario.seed, run), ..trial.scenario.clone() };
        session.run(
            &scenario,
            RunOptions { trace, progress: &progress, status, max_backlog, diagnose: findings, ..RunOptions::default() },
        )
    };
    let LiveRun { measured, mut notes, mut cut_short, generator_delay } = run_once(0, trace)?;
    if let Some(delay) = generator_delay
        .filter(|delay| seconds(delay.p99) >= GENERATOR_SHARE * measured.results.value("total.latency.p99"))
    {
        notes.push(delay.to_string());
    }
    let mut as_run = trial.clone();
    as_run.scenario.duration = from_nanos(measured.series.times.last().unwrap_or(&0.0) * 1e9);
    let mut summary = Summary::new(measured);
    for run in 1..runs {
        if cut_short.is_some() {
            break;
        }
        let next = match run_once(run, None) {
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

    Ok(LiveRun { measured: as_run.judge(measured, per_run), notes, cut_short, generator_delay })
}

/// Makes the trial of a variant, with further settings after the user's own.
pub type MakeTrial<'a> = &'a dyn Fn(&str, &[Override]) -> Result<Trial, Problem>;

/// Variants that a broker is ready to run.
pub struct LoadTest<'a> {
    session: &'a dyn Session,
    make_trial: MakeTrial<'a>,
    /// Whether to simulate each variant too.
    compare: bool,
    pub trials: Vec<Trial>,
}

pub struct LoadTestResults {
    pub outcomes: Vec<Outcome>,
    pub live: Live,
    /// Why the outcomes cover only a part of what was asked for.
    pub cut_short: Option<String>,
}

impl LoadTestResults {
    fn new(session: &dyn Session) -> Self {
        let broker = format!("{} {}", session.product(), session.version()).trim_end().into();
        Self { outcomes: Vec::new(), live: Live { broker, ..Live::default() }, cut_short: None }
    }
}

impl<'a> LoadTest<'a> {
    /// Fails before any load starts if the broker cannot provide one of the variants.
    pub fn new(
        session: &'a dyn Session,
        variants: &[String],
        make_trial: MakeTrial<'a>,
        compare: bool,
    ) -> Result<Self, Failure> {
        let overrides = session.overrides(None)?;
        let trials = variants.iter().map(|variant| make_trial(variant, &overrides)).collect::<Result<Vec<_>, _>>()?;
        // The first variant's own run checks it in time, unless an announcement comes before that.
        trials
            .iter()
            .skip(usize::from(!trials[0].scenario.is_external()))
            .try_for_each(|trial| session.check_topology(&trial.scenario))?;
        Ok(Self { session, make_trial, compare, trials })
    }

    pub fn run(&self, mut trace: Option<TraceWriter>, oversight: Oversight) -> Result<LoadTestResults, Failure> {
        let mut results = LoadTestResults::new(self.session);
        let (count, whole) = (self.trials.len() as f64, oversight.progress);
        let progress = |share: f64| whole(share / count);
        for trial in &self.trials {
            match self.run_variant(trial, trace.take(), Oversight { progress: &progress, ..oversight }, &mut results) {
                // A variant that cannot start must not cost the results of those before it.
                Err(Failure::Stopped(Stopped { cause, .. })) if !results.outcomes.is_empty() => {
                    results.cut_short = Some(cause)
                }
                ended => ended?,
            }
            if let Some(cause) = &results.cut_short {
                results.live.notes.insert(0, format!("These results are partial: {cause}."));
                break;
            }
        }
        Ok(results)
    }

    fn run_variant(
        &self,
        trial: &Trial,
        trace: Option<TraceWriter>,
        oversight: Oversight,
        results: &mut LoadTestResults,
    ) -> Result<(), Failure> {
        let LoadTestResults { outcomes, live, cut_short } = results;
        let is_alone = self.trials.len() == 1;
        let label = |side: &str| if is_alone { side.into() } else { format!("{} {side}", trial.name) };

        let mut run = run_trial(self.session, trial, trace, oversight)?;
        run.notes.extend(
            trial.scenario.is_external().then(|| service_note(&trial.scenario, &run.measured.measured)).flatten(),
        );
        live.notes
            .extend(run.notes.into_iter().map(|note| if is_alone { note } else { format!("{}: {note}", trial.name) }));
        outcomes.push(if self.compare { Outcome { name: label("live"), ..run.measured } } else { run.measured });
        *cut_short = run.cut_short;
        if self.compare && cut_short.is_none() {
            // After the run, because a cold broker is slower.
            let rtt = Some(self.session.measure_rtt(&trial.scenario)?);
            let simulated = (self.make_trial)(&trial.name, &self.session.overrides(rtt)?)?.run()?;
            outcomes.push(Outcome { name: label("simulated"), ..simulated });
            live.agreements.push(agreement(outcomes, outcomes.len() - 2, outcomes.len() - 1));
        }
        Ok(())
    }
}
