//! Turns incidents into findings: each cause once, the most harmful first, with what set it off and what may cure it.

use indexmap::IndexMap;

use super::incident::Incident;
use super::run::{Rows, Run};
use crate::analysis::remedies::{remedies, usual_remedies};
use crate::base::time::seconds;
use crate::brokers::Cause;
use crate::brokers::remedy::Case;
use crate::results::{Citation, Finding, Remedy};

/// One cause at this many places is one finding.
const PLACES_MERGED: usize = 3;
/// A trigger can set off what begins up to this many seconds after its end, as a timeout runs out.
const SETS_OFF_WITHIN: f64 = 65.0;
/// A storm that explains less than this share of the waiting only ran beside an outage.
const NOTABLE_STORM: f64 = 0.1;
/// The remedies of a merged finding cover at most so many of its places.
const PLACES_CURED: usize = 200;

pub fn findings(run: &Run, sightings: Vec<Incident>) -> Vec<Finding> {
    let mut incidents: IndexMap<_, Incident> = IndexMap::new();
    for incident in sightings {
        match incidents.get_mut(&(incident.cause, incident.subject.clone())) {
            Some(known) => known.absorb(incident),
            None => _ = incidents.insert((incident.cause, incident.subject.clone()), incident),
        }
    }
    let mut by_cause: IndexMap<Cause, Vec<Incident>> = IndexMap::new();
    incidents.into_iter().for_each(|((cause, _), incident)| by_cause.entry(cause).or_default().push(incident));
    let mut groups: Vec<Vec<Incident>> = Vec::new();
    for mut places in by_cause.into_values() {
        places.sort_by(|a, b| b.harm.total_cmp(&a.harm));
        match places.len() < PLACES_MERGED {
            true => groups.extend(places.into_iter().map(|incident| vec![incident])),
            false => groups.push(places),
        }
    }

    let harm = |group: &[Incident]| group.iter().map(|incident| incident.harm).sum::<f64>();
    let effect = |group: &[Incident]| Some(group[0].cause).filter(|cause| cause.is_effect());
    // A limit shares its harm with the surge that ran into it, which comes first.
    let weight = |group: &[Incident]| harm(group) * if group[0].is_limit_of_a_surge { 0.999 } else { 1.0 };
    groups.sort_by(|a, b| {
        effect(a).cmp(&effect(b)).then(weight(b).total_cmp(&weight(a))).then(a[0].since.total_cmp(&b[0].since))
    });
    let whole: f64 = groups.iter().filter(|group| !group[0].is_limit_of_a_surge).map(|group| harm(group)).sum();
    let has_storm =
        groups.iter().any(|group| group[0].cause == Cause::RetryStorm && harm(group) > NOTABLE_STORM * whole);
    let finding = |group: &Vec<Incident>| {
        let (first, mut remedies, mut usual) =
            (&group[0], cures(run, group, remedies), cures(run, group, usual_remedies));
        // More retries would feed the storm that parked these messages, so `run` does not advise them.
        if matches!(first.cause, Cause::Parked(_)) && has_storm {
            usual.splice(..0, remedies.drain(..));
        }
        let cited = first.totals.iter().filter_map(|(path, words)| {
            Some(Citation { path: path.clone(), words: words.to_string(), figure: *run.results.0.get(path)? })
        });
        Finding {
            kind: first.cause.kind(),
            cause: first.cause.name(),
            summary: first.told_as().in_words(&format!("`{}`", first.subject.last())),
            subject: first.subject.clone(),
            others: group[1..].iter().map(|incident| incident.subject.clone()).collect(),
            since: group.iter().map(|incident| incident.since).fold(first.since, f64::min),
            until: group.iter().map(|incident| incident.until).fold(first.until, f64::max),
            explains: (!first.cause.is_effect() && whole > 0.0).then(|| (harm(group) / whole).min(1.0)),
            follows: trigger(first, &groups)
                .or_else(|| cause_of_damage(run, first, &groups))
                .map(|trigger| (trigger.cause.kind().into(), trigger.since)),
            is_fault: is_fault(first, &remedies),
            evidence: first.evidence.clone() + &first.recurrence(run.scenario.start_time),
            totals: cited.collect(),
            usual_remedies: usual,
            remedies,
            start_time: run.scenario.start_time,
            runs: 1,
        }
    };
    groups.iter().map(finding).collect()
}

/// What set an incident off, if it is the kind that something does.
fn trigger<'a>(incident: &Incident, groups: &'a [Vec<Incident>]) -> Option<&'a Incident> {
    let fits = |trigger: &&Incident| match incident.is_limit_of_a_surge {
        true => trigger.cause == Cause::Surge,
        false => incident.cause.is_amplifier() && trigger.cause.is_trigger(),
    };
    let earlier =
        |trigger: &&Incident| (trigger.since - 1.0..=trigger.until + SETS_OFF_WITHIN).contains(&incident.since);
    groups.iter().flatten().filter(fits).filter(earlier).max_by(|a, b| a.since.total_cmp(&b.since))
}

/// The most harmful incident that led to lost or parked messages, unless most of those would have gone that way without it.
fn cause_of_damage<'a>(run: &Run, damage: &Incident, groups: &'a [Vec<Incident>]) -> Option<&'a Incident> {
    let fits =
        |it: &&Incident| it.told_as().can_lead_to(damage.cause) && damage.since <= it.last_seen() + SETS_OFF_WITHIN;
    let mut causes = groups.iter().flatten().filter(fits);
    let began = causes.clone().map(Incident::first_seen).fold(f64::INFINITY, f64::min);
    let (total, before) = (run.part(&["total"]), 0..run.series.times.partition_point(|&end| end <= began));
    let column = if matches!(damage.cause, Cause::Lost(_)) { "lost" } else { "healthy.parked" };
    let share = |rows: &Rows| total.gain(column, rows) / total.gain("messages", rows).max(1.0);
    // A replay takes parked messages back, so their earlier count says nothing.
    let is_replayed = run.scenario.events.iter().any(|event| event.replay.is_some()) && column != "lost";
    causes.next().filter(|_| is_replayed || share(&before) < share(&run.all()) / 2.0)
}

/// Whether it only names something that happened to the system, and that no setting can prevent.
fn is_fault(incident: &Incident, remedies: &[Remedy]) -> bool {
    match incident.cause {
        Cause::ServiceOut | Cause::ServiceDegraded | Cause::BrokerDown | Cause::Lost("purged") => true,
        Cause::LostInstances => !incident.shortfall.is_finite() || incident.shortfall > 20.0,
        Cause::RebalancePause | Cause::NodeLost => remedies.is_empty(),
        _ => false,
    }
}

/// The remedies for the worst place. Each also makes the like change at the other places.
fn cures(run: &Run, group: &[Incident], propose: fn(&Case) -> Vec<Remedy>) -> Vec<Remedy> {
    let at = |incident: &Incident| {
        let Some((consumer, queue)) = incident.consumer.zip(incident.queue) else { return Vec::new() };
        let (scenario, &Incident { cause, service, shortfall, since, until, .. }) = (run.scenario, incident);
        let instances = run.consumer(consumer).column("instances");
        let halfway = (0..instances.len()).find(|&row| seconds(run.start_of(row)) >= (since + until) / 2.0);
        let limits = scenario.consumers[consumer].autoscale;
        propose(&Case {
            scenario,
            cause,
            consumer: &scenario.consumers[consumer],
            queue,
            service,
            shortfall,
            seconds: until - since,
            service_limit: service
                .and_then(|service| super::services::limit(run, service, &run.rows_between(since, until))),
            scales_late: limits.zip(halfway).is_some_and(|(limits, row)| instances[row] < limits.max as f64),
        })
    };
    let mut remedies = at(&group[0]);
    remedies.retain(|remedy| remedy.sizes.iter().all(|size| !size.is_empty()));
    for other in group[1..].iter().take(PLACES_CURED).flat_map(at) {
        for remedy in remedies.iter_mut().filter(|remedy| remedy.title == other.title) {
            for (index, size) in remedy.sizes.iter_mut().enumerate() {
                let alike = (index + other.suggested).saturating_sub(remedy.suggested).min(other.sizes.len() - 1);
                let new = Vec::from_iter(
                    other.sizes[alike].iter().filter(|new| size.iter().all(|known| known.path != new.path)).cloned(),
                );
                size.extend(new);
            }
        }
    }
    remedies
}
