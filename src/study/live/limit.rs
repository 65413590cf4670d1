//! Steps the load on a real system, to find the greatest that meets the expectations with no growing backlog.

use super::{LoadTestResults, MakeTrial, Oversight, model, run_trial};
use crate::base::failure::{Failure, Stopped};
use crate::base::path::Path;
use crate::base::problem::Problem;
use crate::base::time::seconds;
use crate::base::units::Unit;
use crate::engine::live::Session;
use crate::results::{LoadLimit, LoadStep, Measured, Outcome, Performance, Setting};
use crate::scenario::range::Range;
use crate::scenario::{Override, Producer, Scenario, UNLIMITED};
use crate::study::Trial;

/// The load rises by this factor until a step fails, so it never goes far above what the system can take.
const RISE: f64 = 1.5;
/// The search ends when a step that passes and one that fails are this close.
const CLOSE: f64 = 1.04;
/// The share of its capacity that a system can go on using. Random arrivals leave backlogs that a short step does not
/// show. A step measures a little less than the capacity, so even arrivals may be above that.
const BUSIEST_AT_RANDOM: f64 = 0.95;
const BUSIEST_WHEN_EVEN: f64 = 1.02;
/// A system has collapsed if it got this many times more through before it was overloaded.
const COLLAPSE: f64 = 1.1;
/// A backlog grows if it gains this share of the messages that arrive, and at least so many.
const GROWTH: (f64, f64) = (0.04, 5.0);

pub struct LimitSearch<'a> {
    make_trial: MakeTrial<'a>,
    variant: &'a str,
    option: &'a Override,
    unit: Unit,
    candidates: Vec<Setting>,
}

/// One step, as it ran.
pub(super) struct Step {
    /// Among the candidates.
    index: usize,
    pub setting: Setting,
    pub outcome: Outcome,
    pub failures: Vec<String>,
}

impl<'a> LimitSearch<'a> {
    pub fn new(make_trial: MakeTrial<'a>, variant: &'a str, option: &'a Override) -> Result<Self, Problem> {
        let range = Range::parse(option)?;
        if range.low <= 0.0 {
            return Err(option.origin.problem("the load rises by half at each step, so it cannot start at 0"));
        }
        let search = Self { make_trial, variant, option, unit: range.unit(), candidates: range.candidates()? };
        search.trial(&search.candidates[search.candidates.len() - 1], &[]).map(|_| search)
    }

    pub(super) fn trial(&self, setting: &Setting, more: &[Override]) -> Result<Trial, Problem> {
        let load = Override { value: setting.text.clone(), ..self.option.clone() };
        (self.make_trial)(self.variant, &[more, &[load]].concat())
    }

    pub fn first_trial(&self) -> Result<Trial, Problem> {
        self.trial(&self.candidates[0], &[])
    }

    /// Given the greatest candidate that has passed and the least that has failed, the one to try next.
    fn next(&self, passed: Option<usize>, failed: Option<usize>) -> Option<usize> {
        let (passed, number) = (passed?, |index: usize| self.candidates[index].number);
        let (wanted, end) = match failed {
            None => (number(passed) * RISE, self.candidates.len()),
            Some(failed) if number(failed) > number(passed) * CLOSE => {
                ((number(passed) * number(failed)).sqrt(), failed)
            }
            Some(_) => return None,
        };
        let next = self.candidates.partition_point(|setting| setting.number < wanted).min(end - 1);
        (next > passed).then_some(next)
    }

    /// Also returns the scenario with a fitted consumer, if the replies allow one.
    pub fn run(
        &self,
        session: &dyn Session,
        oversight: Oversight,
    ) -> Result<(LoadTestResults, Option<Scenario>), Failure> {
        let (broker, mut results) = (session.overrides(None)?, LoadTestResults::new(session));
        session.check_topology(&self.trial(&self.candidates[0], &broker)?.scenario)?;
        // The steps up to the top of the range, and four to narrow it down.
        let span = self.candidates[self.candidates.len() - 1].number / self.candidates[0].number;
        let (whole, most) = (oversight.progress, libm::log(span) / libm::log(RISE) + 5.0);
        let progress = |share: f64| whole(share / most);
        let (mut steps, mut next) = (Vec::new(), Some(0));
        while let Some(index) = next {
            let setting = self.candidates[index].clone();
            let run = match run_trial(
                session,
                &self.trial(&setting, &broker)?,
                None,
                Oversight { progress: &progress, ..oversight },
            ) {
                // A step that cannot start must not cost the results of those before it.
                Err(failure) if !steps.is_empty() => {
                    results.cut_short = Some(failure.to_string());
                    break;
                }
                run => run?,
            };
            let shown = self.unit.show(setting.number);
            results.live.notes.extend(run.notes.into_iter().map(|note| format!("At {shown}: {note}")));
            results.cut_short = run.cut_short;
            if results.cut_short.is_some() {
                break;
            }
            steps.push(Step { index, setting, failures: failures(&run.measured), outcome: run.measured });
            fail_slight_overloads(&mut steps);
            let that = |pass: bool| steps.iter().filter(move |it| it.failures.is_empty() == pass).map(|it| it.index);
            next = self.next(that(true).max(), that(false).min());
        }
        if let Some(cause) = &results.cut_short {
            if steps.is_empty() {
                return Err(Stopped { cause: cause.clone(), fix: String::new() }.into());
            }
            results.live.notes.insert(0, format!("The search did not finish: {cause}."));
        }
        steps.sort_by(|a, b| a.setting.number.total_cmp(&b.setting.number));
        let fitted = if results.cut_short.is_none() { model::fit(self, &broker, &steps)? } else { None };
        let answer = steps.iter().rposition(|step| step.failures.is_empty());
        results.outcomes.push(steps[answer.unwrap_or(0)].outcome.clone());
        let told = steps.into_iter().enumerate().map(|(index, Step { setting, outcome, failures, .. })| LoadStep {
            setting,
            failures,
            measured: Performance::of(&outcome.measured.results),
            modelled: fitted.as_ref().map(|fitted| fitted.at_steps[index]),
        });
        let model = fitted.iter().flat_map(|fitted| &fitted.settings).map(|it| format!("{}={}", it.path, it.value));
        let (path, steps, model) = (self.option.path.clone(), told.collect(), model.collect());
        results.live.limit = Some(LoadLimit { path, unit: self.unit, steps, answer, model });
        let scenario = fitted.map(|fitted| (self.make_trial)(self.variant, &[broker, fitted.settings].concat()));
        Ok((results, scenario.transpose()?.map(|trial| trial.scenario)))
    }
}

/// A load that is just too high makes the backlog grow too slowly to see. A step that was far too high shows the capacity.
fn fail_slight_overloads(steps: &mut [Step]) {
    let throughput = |step: &Step| Performance::of(&step.outcome.measured.results).throughput;
    let overloaded = steps.iter().filter(|step| growth(&step.outcome.scenario, &step.outcome.measured).is_some());
    let (overloaded, capacity) =
        (overloaded.map(throughput).fold(0.0, f64::max), steps.iter().map(throughput).fold(0.0, f64::max));
    // A system that collapses under overload does not show its capacity there.
    if capacity >= COLLAPSE * overloaded {
        return;
    }
    for step in steps.iter_mut().filter(|step| step.failures.is_empty()) {
        let is_random =
            step.outcome.scenario.producers.iter().any(|producer| producer.poisson && producer.callers.is_none());
        if offered(&step.outcome) > capacity * if is_random { BUSIEST_AT_RANDOM } else { BUSIEST_WHEN_EVEN } {
            step.failures.push("the load is too near its capacity to last".into());
        }
    }
}

/// The messages a second that the producers are to send, if that never changes. By chance, a short run sends more or fewer.
fn steady_rate(scenario: &Scenario) -> Option<f64> {
    let is_steady = |it: &Producer| it.callers.is_none() && it.trace.is_none() && it.count == UNLIMITED;
    (scenario.producers.iter().all(is_steady) && scenario.changes().next().is_none() && scenario.shard.is_none())
        .then(|| scenario.producers.iter().map(Producer::sending_rate).sum())
}

/// In messages a second, with each copy of a message that fans out.
fn offered(Outcome { scenario, measured, .. }: &Outcome) -> f64 {
    let [messages, created] = ["total.messages", "total.created"].map(|path| measured.results.value(path));
    steady_rate(scenario).map_or(messages / seconds(scenario.duration), |rate| rate * messages / created)
}

fn failures(outcome: &Outcome) -> Vec<String> {
    let failed = outcome.checks.iter().filter(|check| !check.passed);
    let failed = failed.map(|check| format!("expected {}, got {}", check.condition, check.found()));
    // A queue that turns messages away has no growing backlog, and does not keep up either.
    let results = &outcome.measured.results;
    let turned_away = Some(results.sum_over("producer", "refused") + results.sum_over("producer", "unroutable"))
        .filter(|&count| count > 0.0);
    let turned_away = turned_away.map(|count| format!("the broker turned {} away", Unit::Count.show(count)));
    growth(&outcome.scenario, &outcome.measured).into_iter().chain(turned_away).chain(failed).collect()
}

/// Compares the mean backlog of the run's last quarter with that of its second. The first has the start in it.
pub(super) fn growth(scenario: &Scenario, measured: &Measured) -> Option<String> {
    let column = |key| Some(&measured.series.columns.get(&Path::new(&["total", key]))?.values);
    let backlog =
        ["unfinished", "ready"].into_iter().filter_map(column).find(|values| !values.iter().any(|it| it.is_nan()))?;
    let rise = |values: &[f64]| {
        let quarter = |nth: usize| {
            let rows = &values[values.len() * nth / 4..values.len() * (nth + 1) / 4];
            rows.iter().sum::<f64>() / rows.len() as f64
        };
        quarter(3) - quarter(1)
    };
    let (arrivals, half) = (measured.results.value("total.created") / 2.0, rise(&measured.series.times));
    // What came above the stated rate by chance does not show that the rate is too high.
    let chance = steady_rate(scenario).zip(column("created")).map_or(0.0, |(rate, sent)| rise(sent) - rate * half);
    (rise(backlog) - chance.max(0.0) > (GROWTH.0 * arrivals).max(GROWTH.1))
        .then(|| format!("the backlog grew by {}", Unit::PerSecond.show(rise(backlog) / half)))
}
