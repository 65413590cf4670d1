//! Reads the meters as the run goes, and at its end puts the results and the series together.

use super::alerts::Watcher;
use super::audit::Census;
use super::cohort::{Cohort, Ending};
use super::detail::ExtraRows;
use super::metric::{self, Metric};
use super::recorder::Recorder;
use super::recovery::Recovery;
use super::row::{Reading, ResultKind};
use super::span::{Span, Steps};
use crate::base::path::Path;
use crate::base::problem::{Origin, Problem};
use crate::base::time::{MINUTE, NEVER, Time, seconds};
use crate::base::units::Unit;
use crate::results::{
    Distribution, FINDING_KINDS, Figure, Finding, Measured, Results, STEP_PERCENTILES, Series, find_result,
};
use crate::scenario::Scenario;
use crate::scenario::lanes::Lanes;

/// Measured, with the copies that a report makes.
const RESULT_BYTES: usize = 550;
/// One of two digits that reaches to a second.
const HISTOGRAM_BYTES: usize = 24 << 10;

/// What the findings of a run come from. The series may lack the latency columns.
pub struct Evidence<'a> {
    pub results: &'a Results,
    /// At the usual step, whatever the scenario's `interval`.
    pub even: &'a Series,
    /// The same, with more rows where the settings or the backlog changed.
    pub detailed: &'a Series,
}

/// Names what went wrong.
pub type Diagnose = fn(&Scenario, &Evidence) -> Vec<Finding>;

pub struct Sampler {
    metrics: Vec<Metric>,
    /// The series' columns: one for each metric, then one for each of [`STEP_PERCENTILES`].
    names: Vec<(Path, Unit)>,
    /// The whole run, the run from `warmup` on, and then each window.
    spans: Vec<Span>,
    steps: Steps,
    /// A series at the usual step, if the scenario chose another: findings must not depend on that choice.
    usual_steps: Option<Steps>,
    /// The usual steps with the extra rows that `detail` asks for, if it may ask for any.
    detailed_steps: Option<Steps>,
    detail: ExtraRows,
    /// Stretches of a minute, or of a tenth of a shorter run, in whole rows.
    stretches: Vec<(f64, Distribution)>,
    stretch: Time,
    /// The latencies of each row, kept only if there are several runs to merge.
    step_latencies: Option<Vec<Distribution>>,
    next_reading: Time,
    watchers: Vec<Watcher>,
    recovery: Option<Recovery>,
}

/// Every result that a run of `scenario` will have, with its unit.
pub fn blank_results(scenario: &Scenario) -> Result<Results, Problem> {
    let lanes = Lanes::new(scenario);
    let recorder = Recorder::new(scenario, &lanes);
    let census = Census::new(scenario, &lanes, &recorder);
    Ok(Sampler::new(scenario, &lanes)?.finish(scenario, recorder, &census, |_, _| Vec::new()).results)
}

/// The column of the series that `text` names, and whether it is a running total.
pub fn result_over_time(scenario: &Scenario, text: &str, origin: &Origin) -> Result<(Path, bool), Problem> {
    let sampler = Sampler::new(scenario, &Lanes::new(scenario))?;
    let kind = |path: &Path| sampler.metrics.iter().find(|metric| metric.path == *path).map(|metric| metric.kind);
    let path = find_result(text, sampler.names.iter().map(|name| &name.0), origin)?;
    match kind(path) {
        Some(ResultKind::Moment) => Err(origin.problem(format!("`{path}` does not vary with time"))),
        kind => Ok((path.clone(), kind == Some(ResultKind::Total))),
    }
}

impl Sampler {
    /// Fails if an alert names no result.
    pub fn new(scenario: &Scenario, lanes: &Lanes) -> Result<Self, Problem> {
        let metrics = metric::metrics(scenario, lanes);
        let latencies = STEP_PERCENTILES.map(|figure| (Path::new(&["total", "latency", figure.0]), Unit::Seconds));
        let names: Vec<_> = metrics.iter().map(|metric| (metric.path.clone(), metric.unit)).chain(latencies).collect();
        let spans = [(0, scenario.duration), (scenario.warmup, scenario.duration)].into_iter();
        let spans = spans.chain(scenario.windows.iter().map(|window| (window.from, window.to)));
        let steps = |interval, columns| Steps::new(interval, scenario.duration, &metrics, columns);
        let detail = ExtraRows::new(scenario, metrics.len());
        let mut sampler = Self {
            detailed_steps: (!detail.is_idle()).then(|| steps(scenario.usual_interval, metrics.len())),
            detail,
            stretches: Vec::new(),
            stretch: MINUTE.min(scenario.duration / 10).max(scenario.duration / 2000).max(1),
            spans: spans.map(|(from, to)| Span::new(from, to, &metrics)).collect(),
            steps: steps(scenario.interval, names.len()),
            usual_steps: (scenario.interval != scenario.usual_interval)
                .then(|| steps(scenario.usual_interval, metrics.len())),
            step_latencies: (scenario.runs > 1 || scenario.shard.is_some()).then(Vec::new),
            next_reading: 0,
            watchers: scenario
                .alerts
                .iter()
                .map(|alert| Watcher::new(alert, &metrics, &names))
                .collect::<Result<_, _>>()?,
            recovery: Recovery::new(scenario, lanes),
            metrics,
            names,
        };
        sampler.plan_reading(0);
        Ok(sampler)
    }

    fn plan_reading(&mut self, now: Time) {
        let edges = self.spans.iter().flat_map(|span| [span.from, span.to]);
        let steps = [&self.steps].into_iter().chain(&self.usual_steps).chain(&self.detailed_steps).map(Steps::next_due);
        let edges = edges.chain(steps).chain(self.recovery.iter().map(Recovery::trouble_starts));
        self.next_reading = edges.filter(|edge| *edge > now).min().unwrap_or(NEVER);
    }

    /// When [`Self::sample`] is next due, before anything else at that instant. The run's end is one such time.
    pub fn next_due(&self) -> Time {
        let looks = self.watchers.iter().map(Watcher::next_due).chain(self.recovery.iter().map(Recovery::next_due));
        looks.fold(self.next_reading.min(self.detail.next_due()), Time::min)
    }

    /// About how many bytes the series, the results and the histograms take by the end of the run.
    pub fn bytes(&self, scenario: &Scenario) -> usize {
        let values: usize = [&self.steps].into_iter().chain(&self.usual_steps).map(Steps::values).sum();
        let window_names: usize = scenario.windows.iter().map(|window| window.name.len()).sum();
        let names: usize = self.metrics.iter().flat_map(|metric| metric.path.0.iter()).map(String::len).sum();
        let histograms = scenario.producers.len() + scenario.consumers.len();
        let each_span = RESULT_BYTES * self.metrics.len() + 2 * names + HISTOGRAM_BYTES * histograms;
        size_of::<f64>() * values + (1 + scenario.windows.len()) * each_span + 2 * window_names * self.metrics.len()
    }

    pub fn sample(&mut self, recorder: &mut Recorder) {
        let now = recorder.meters.now;
        let is_wanted = self.detail.next_due() == now && self.detail.look(&recorder.meters);
        if let Some(steps) = self.detailed_steps.as_mut().filter(|_| is_wanted) {
            steps.cut_at(now);
        }
        if now == self.next_reading || is_wanted {
            self.read(recorder);
        }
        for watcher in self.watchers.iter_mut().filter(|watcher| watcher.next_due() == now) {
            watcher.look(&recorder.meters, &self.metrics, &self.steps.columns);
        }
        if let Some(recovery) = self.recovery.as_mut().filter(|recovery| recovery.next_due() == now) {
            recovery.look(&recorder.meters);
        }
    }

    /// Takes the last reading of a run that may have been cut short.
    pub fn end_now(&mut self, recorder: &mut Recorder) {
        let now = recorder.meters.now;
        self.steps.end_at(now);
        self.usual_steps.iter_mut().chain(&mut self.detailed_steps).for_each(|steps| steps.end_at(now));
        self.read(recorder);
    }

    fn read(&mut self, recorder: &mut Recorder) {
        recorder.record_latencies();
        let (now, metrics) = (recorder.meters.now, &self.metrics);
        let readings: Vec<Reading> = metrics.iter().map(|metric| metric.read(&recorder.meters)).collect();
        self.recovery.iter_mut().for_each(|recovery| recovery.learn_normal(&recorder.meters));
        recorder.meters.restart_peaks();
        self.spans.iter_mut().for_each(|span| span.take(now, metrics, &readings));
        self.usual_steps
            .iter_mut()
            .chain(&mut self.detailed_steps)
            .for_each(|steps| _ = steps.take(now, metrics, &readings));
        if self.steps.take(now, metrics, &readings) {
            let latencies = recorder.step_latencies.take();
            let columns = self.steps.columns[metrics.len()..].iter_mut();
            columns.zip(latencies.step_figures()).for_each(|(column, figure)| column.push(figure.1));
            // Every run must cut its stretches at the same rows, or they could not be merged.
            let began = self.stretches.iter().rev().nth(1).map_or(0.0, |before| before.0);
            match self.stretches.last_mut().filter(|last| last.0 - began < seconds(self.stretch) * 0.999) {
                Some(last) => {
                    last.0 = seconds(now);
                    last.1.add(&latencies);
                }
                None => self.stretches.push((seconds(now), latencies.clone())),
            }
            if let Some(kept) = &mut self.step_latencies {
                kept.push(latencies);
            }
        }
        self.plan_reading(now);
    }

    pub fn finish(self, scenario: &Scenario, recorder: Recorder, census: &Census, diagnose: Diagnose) -> Measured {
        let mut measured = Measured {
            step_latencies: self.step_latencies.unwrap_or_default(),
            stretches: self.stretches,
            ..Measured::default()
        };
        let results = &mut measured.results;
        for (index, metric) in self.metrics.iter().enumerate() {
            let value = self.spans[usize::from(metric.kind == ResultKind::WarmRatio)].value(index, metric.kind);
            results.0.insert(metric.path.clone(), Figure { value, unit: metric.unit });
        }
        if let Some(recovery) = &self.recovery {
            let figure = Figure { value: recovery.time_taken(), unit: Unit::Seconds };
            results.0.insert(Path::new(&["total", "recovery_time"]), figure);
        }
        measured.series = self.steps.into_series(&self.metrics, &self.names);
        if !measured.series.times.is_empty() {
            let usual = self.usual_steps.map(|steps| steps.into_series(&self.metrics, &self.names));
            let detailed = self.detailed_steps.map(|steps| steps.into_series(&self.metrics, &self.names));
            let even = usual.as_ref().unwrap_or(&measured.series);
            let evidence = Evidence { results: &measured.results, even, detailed: detailed.as_ref().unwrap_or(even) };
            measured.findings = diagnose(scenario, &evidence);
        }

        let Recorder { meters, cohorts, .. } = recorder;
        let add_latencies = |measured: &mut Measured, prefix: &Path, (cohort, dropped): (Cohort, _)| {
            for (owner, sample) in cohort.samples(dropped, &Ending { scenario, meters: &meters, census, measured }) {
                let owner = prefix.followed_by(&owner);
                for (name, value) in sample.latencies.figures() {
                    measured
                        .results
                        .0
                        .insert(owner.child("latency").child(name), Figure { value, unit: Unit::Seconds });
                }
                measured.samples.insert(owner, sample);
            }
        };
        let mut cohorts = cohorts.into_iter().zip(&meters.ledger.dropped);
        add_latencies(&mut measured, &Path::default(), cohorts.next().expect("the first is the whole run's"));
        measured.latency_curve = measured.samples[0].latencies.curve();
        for ((window, span), cohort) in scenario.windows.iter().zip(&self.spans[2..]).zip(cohorts) {
            let prefix = Path::new(&["window", &window.name]);
            for (index, metric) in
                self.metrics.iter().enumerate().filter(|(_, metric)| metric.kind != ResultKind::Moment)
            {
                let figure = Figure { value: span.value(index, metric.kind), unit: metric.unit };
                measured.results.0.insert(prefix.followed_by(&metric.path), figure);
            }
            add_latencies(&mut measured, &prefix, cohort);
        }
        self.watchers.into_iter().for_each(|watcher| watcher.report(&mut measured));
        for kind in FINDING_KINDS {
            let value = f64::from(measured.findings.iter().any(|finding| finding.kind == *kind));
            measured.results.0.insert(Path::new(&["finding", kind]), Figure { value, unit: Unit::Count });
        }
        measured
    }
}
