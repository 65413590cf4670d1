//! Shares out the waiting in a pile-up among its causes.
//!
//! The pile-up is followed in short stretches. In each, what the backlog gains beyond the usual capacity belongs to the
//! load or to a limit, and what it gains besides belongs to the incidents. Spare capacity drains every cause's part
//! alike. A cause's harm is its part of the backlog, summed over time.

use std::collections::BTreeMap;

use super::capacity::{Account, account};
use super::evidence;
use super::incident::{Incident, Subject};
use super::pool::Pool;
use super::run::*;
use crate::brokers::Cause;

/// A pile-up is cut into about this many stretches, and at every event.
const STRETCHES: f64 = 24.0;
/// A trigger is named from this share of the harm, or of the largest backlog. Other causes need more.
const TRIGGER_SHARE: f64 = 0.03;
const CAUSE_SHARE: f64 = 0.15;
/// The limit that a surge ran into is named if it accounts for this share of the surge's backlog.
const LIMIT_SHARE: f64 = 0.5;
/// Arrivals have surged at this multiple of their usual rate, and this many standard errors above it.
const SURGE: f64 = 1.1;
const SURGE_ERRORS: f64 = 3.0;
/// A higher load that lasts for most of the run is the usual one, unless it came as a step of this size.
const STEP: f64 = 1.5;
/// A queue starves if it is served less than this share of its arrivals, while another gets three times that share.
const STARVED: f64 = 0.25;

/// `None` stands for a batch, whose backlog is planned.
type Owner = Option<(Cause, Subject)>;

#[derive(Default)]
struct Part {
    messages: f64,
    most: f64,
    harm: f64,
    /// Each stretch in which it gained, with the messages gained.
    gains: Vec<(Rows, f64)>,
}

pub fn explain(pool: &Pool, rows: &Rows) -> Vec<Incident> {
    let (run, before) = (pool.run, 0..rows.start);
    let stretches = stretches(run, rows);
    let usual_rate = usual_rate(pool, rows, &stretches);
    let (mut parts, mut behind_the_surge) = (BTreeMap::<Owner, Part>::new(), BTreeMap::<Owner, Part>::new());
    let start = gain(&pool.waiting, &before);
    let (mut backlog, mut largest, mut left) = (0.0, 0.0, 0.0);
    // What the pool handled in a second when it was last overloaded with no incident. That is its usual capacity.
    let mut ceiling = f64::INFINITY;
    for stretch in &stretches {
        // What a limit sheds has waited for ever, so it stays part of the backlog.
        left += pool.shed(stretch);
        let next = (pool.waiting[stretch.end - 1] - start + left).max(0.0);
        let account = account(pool, stretch, &before);
        let (arrived, batched) = (gain(&pool.arrivals, stretch), gain(&pool.batched, stretch));
        let (has_incidents, handled) = (!account.incidents.is_empty(), pool.gain("tried", stretch));
        if account.is_calm && next > backlog + pool.deepest(rows).noise(stretch) && backlog > 0.0 {
            ceiling = handled / run.seconds(stretch);
        }
        let usual_capacity = account.usual_capacity.min(handled.max(ceiling * run.seconds(stretch)));
        let had: BTreeMap<Owner, f64> = parts.iter().map(|(owner, part)| (*owner, part.messages)).collect();
        let usual = match has_incidents {
            true => (backlog + arrived + batched - usual_capacity).max(backlog.min(left)).min(next),
            false => next,
        };
        parts.values_mut().for_each(|part| part.messages *= (usual / backlog).min(1.0));

        let planned = batched.min(usual - backlog).max(0.0);
        let excess = (usual - backlog - planned).max(0.0);
        let limits = limits(pool, stretch, &account, excess);
        // More of one key is no surge while the rest of the group has room.
        let is_uneven = limits[0].0.0 == Cause::HotPartition && arrived < account.even_capacity;
        let surging = if is_uneven { 0.0 } else { surging(pool, stretch, usual_rate).min(excess) };
        let mut gains =
            vec![(None, planned), (Some((Cause::Surge, Subject::Queue(pool.deepest(rows).queue))), surging)];
        for (limit, share) in limits {
            gains.push((Some(limit), share * (excess - surging)));
            behind_the_surge
                .entry(Some(limit))
                .or_default()
                .gains
                .extend((share * surging > 0.0).then(|| (stretch.clone(), share * surging)));
        }
        let lost: f64 = account.incidents.iter().map(|loss| loss.seconds).sum();
        gains.extend(
            account
                .incidents
                .iter()
                .map(|loss| (Some((loss.cause, loss.subject)), (next - usual) * loss.seconds / lost)),
        );
        for (owner, messages) in gains.into_iter().filter(|gain| gain.1 > 0.0) {
            parts.entry(owner).or_default().messages += messages;
        }
        if account.hot_excess > 0.0 {
            let hot = Some((Cause::HotPartition, Subject::Consumer(account.consumer)));
            keep_at_least(&mut parts, hot, (had.get(&hot).unwrap_or(&0.0) + account.hot_excess).min(next));
        }
        for (owner, part) in &mut parts {
            let gained = part.messages - had.get(owner).unwrap_or(&0.0);
            part.gains.extend((gained > 0.0).then(|| (stretch.clone(), gained)));
        }
        let waited = (backlog + next) / 2.0 * run.seconds(stretch);
        let weight = |part: &Part| if next > 0.0 { part.messages } else { part.most };
        let whole: f64 = parts.values().map(weight).sum();
        for part in parts.values_mut().filter(|_| whole > 0.0) {
            (part.harm, part.most) = (part.harm + waited * weight(part) / whole, part.most.max(part.messages));
        }
        (backlog, largest) = (next, next.max(largest));
    }

    let harm: f64 = parts.iter().filter(|(owner, _)| owner.is_some()).map(|(_, part)| part.harm).sum();
    let leading = parts.iter().filter(|(owner, _)| owner.is_some()).map(|(_, part)| part.harm).fold(0.0, f64::max);
    let mut incidents = Vec::new();
    for (&(cause, subject), part) in parts.iter().filter_map(|(owner, part)| Some((owner.as_ref()?, part))) {
        let share = (part.harm / harm).max(part.most / largest / 2.0);
        let least = if cause.is_trigger() || cause == Cause::BreakerOpen { TRIGGER_SHARE } else { CAUSE_SHARE };
        if part.harm >= leading && !part.gains.is_empty()
            || share >= least && part.most >= super::backlog::TROUBLE_MESSAGES
        {
            incidents
                .push(evidence::of_pile_up(pool, cause, subject, &part.rows(run), usual_rate).with_harm(part.harm));
        }
    }
    if let Some(surge) = incidents.iter().find(|incident| incident.cause == Cause::Surge).cloned() {
        let all: f64 = behind_the_surge.values().map(Part::gained).sum();
        for (&(cause, subject), part) in
            behind_the_surge.iter().filter_map(|(owner, part)| Some((owner.as_ref()?, part)))
        {
            if cause != Cause::TooFewThreads && part.gained() > LIMIT_SHARE * all {
                let limit = evidence::of_pile_up(pool, cause, subject, &part.rows(run), usual_rate);
                incidents
                    .push(Incident { is_limit_of_a_surge: true, ..limit }.with_harm(surge.harm * part.gained() / all));
            }
        }
    }
    blame_starvation(pool, rows, &mut incidents);
    incidents
}

/// Spare threads cannot drain a hot partition, and it grows whatever else goes on. The other parts make way for it.
fn keep_at_least(parts: &mut BTreeMap<Owner, Part>, owner: Owner, least: f64) {
    let (own, all) = (parts.entry(owner).or_default().messages, parts.values().map(|part| part.messages).sum::<f64>());
    if own < least && own < all {
        parts.values_mut().for_each(|part| part.messages *= (all - least).max(0.0) / (all - own));
        parts.entry(owner).or_default().messages = least;
    }
}

impl Part {
    fn gained(&self) -> f64 {
        self.gains.iter().map(|gain| gain.1).sum()
    }

    /// From the first stretch in which it gained at a notable pace to the last.
    fn rows(&self, run: &Run) -> Rows {
        let pace = |gain: &(Rows, f64)| gain.1 / run.seconds(&gain.0);
        let mean = self.gained() / self.gains.iter().map(|gain| run.seconds(&gain.0)).sum::<f64>();
        let notable = || self.gains.iter().filter(|gain| pace(gain) >= mean / 5.0).map(|gain| &gain.0);
        let (first, last) = notable().next().zip(notable().next_back()).expect("some pace is above the mean");
        first.start..last.end
    }
}

fn stretches(run: &Run, rows: &Rows) -> Vec<Rows> {
    let (length, mut stretches, mut start) = (run.seconds(rows) / STRETCHES, Vec::new(), rows.start);
    for end in rows.start + 1..=rows.end {
        if end == rows.end || run.seconds(&(start..end)) >= length || run.changes_at(end) {
            stretches.push(std::mem::replace(&mut start, end)..end);
        }
    }
    stretches
}

/// The arrivals a second that the system is used to.
fn usual_rate(pool: &Pool, rows: &Rows, stretches: &[Rows]) -> f64 {
    let (run, sending) = (pool.run, active(&pool.arrivals).unwrap_or(0..0));
    let rates = stretches
        .iter()
        .filter(|rows| rows.start < sending.end)
        .map(|rows| (pool.arrival_rate(rows), run.seconds(rows)));
    let mut rates = Vec::from_iter(rates);
    rates.sort_by(|a, b| a.0.total_cmp(&b.0));
    let is_telling = |rows: &Rows| rows.len() >= 3 && gain(&pool.arrivals, rows) > 0.0;
    // The system coped with what came before the pile-up, or else with what came after it.
    let calm = [sending.start + 1..rows.start, rows.end..sending.end.saturating_sub(1)].into_iter().find(is_telling);
    let calm = calm.map(|calm| pool.arrival_rate(&calm));
    let above = |rate: f64| rates.iter().filter(|other| other.0 > rate).map(|other| other.1).sum::<f64>();
    let half = run.seconds(&sending) / 2.0;
    let median = rates.iter().map(|rate| rate.0).find(|&rate| above(rate) < half).unwrap_or(f64::INFINITY);
    calm.filter(|&calm| above(SURGE * calm) < half || median >= STEP * calm).unwrap_or(median * STEP / SURGE)
}

/// The arrivals beyond the usual ones, if they are more than chance.
fn surging(pool: &Pool, rows: &Rows, usual_rate: f64) -> f64 {
    let (arrived, usual) = (gain(&pool.arrivals, rows), usual_rate * pool.run.seconds(rows));
    let noise = pool.backlogs.iter().map(|backlog| backlog.noise(rows) * backlog.noise(rows)).sum::<f64>().sqrt();
    // One stretch is too short to tell a small surge from chance, so the settings may vouch for it.
    let settings = pool.run.settings_in(rows);
    let planned: f64 =
        pool.backlogs.iter().flat_map(|backlog| settings.producers_of(backlog.queue)).map(|p| p.sending_rate()).sum();
    let is_real = arrived - usual >= SURGE_ERRORS * noise || planned >= 1.2 * usual_rate && pool.backlogs.len() == 1;
    if arrived >= SURGE * usual && is_real { arrived - usual } else { 0.0 }
}

/// The limits that kept `excess` messages from being handled, each with its share of them.
fn limits(pool: &Pool, rows: &Rows, account: &Account, excess: f64) -> Vec<((Cause, Subject), f64)> {
    let threads = (Cause::TooFewThreads, Subject::Consumer(account.consumer));
    if let Some(outage) = pool.run.outage_in(account.consumer, rows) {
        // What producers held back while the broker was down arrives all at once.
        return vec![((outage, Subject::Run), 1.0)];
    }
    if pool.gain("thread_time", rows) == 0.0 {
        return vec![((Cause::LostInstances, threads.1), 1.0)];
    }
    let outside = account.limits.iter().filter(|loss| loss.is_outside_the_threads());
    if let Some(loss) = outside.max_by(|a, b| a.seconds.total_cmp(&b.seconds)) {
        return vec![((loss.cause, loss.subject), 1.0)];
    }
    let lost: f64 = account.limits.iter().map(|loss| loss.seconds).sum();
    let explained = if lost > 0.0 { (lost / account.work / excess).min(1.0) } else { 0.0 };
    let shares = account.limits.iter().map(|loss| ((loss.cause, loss.subject), explained * loss.seconds / lost));
    shares.chain([(threads, 1.0 - explained)]).collect()
}

/// The waiting of a queue or a priority that was passed over belongs to that, whatever kept the threads busy.
fn blame_starvation(pool: &Pool, rows: &Rows, incidents: &mut Vec<Incident>) {
    let (run, deepest) = (pool.run, pool.deepest(rows));
    let rise = rows.start
        ..rows.start
            + 1
            + deepest.waiting[rows.clone()].iter().rposition(|&n| n == peak(&deepest.waiting, rows)).unwrap_or(0);
    let queues = pool.backlogs.iter().map(|backlog| {
        let started = backlog.part.gain("delivered", &rise) - backlog.part.gain("prefetched", &rise);
        (backlog.part.name(), Subject::Queue(backlog.queue), gain(&backlog.arrivals, &rise), started)
    });
    let ranked = Vec::from_iter(run.scenario.producers_of(deepest.queue));
    let priorities = ranked
        .iter()
        .filter(|_| ranked.iter().any(|producer| producer.priority != ranked[0].priority))
        .map(|producer| {
            let part = run.part(&["producer", &producer.name]);
            (
                format!("producer {}", part.name()),
                Subject::Queue(deepest.queue),
                part.gain("created", &rise),
                part.gain("succeeded", &rise),
            )
        });
    let picks = pool.consumers.iter().any(|&consumer| run.scenario.consumers[consumer].picks_in_order);
    for lines in [queues.filter(|_| picks).collect::<Vec<_>>(), priorities.collect()] {
        let served = |line: &&(String, Subject, f64, f64)| line.3 / line.2;
        let lines = || lines.iter().filter(|line| line.2 >= super::backlog::TROUBLE_MESSAGES);
        let (Some(last), Some(first)) = (
            lines().min_by(|a, b| served(a).total_cmp(&served(b))),
            lines().max_by(|a, b| served(a).total_cmp(&served(b))),
        ) else {
            continue;
        };
        if served(&last) < STARVED && served(&first) > 3.0 * served(&last) && first.3 > 0.0 {
            let part = (last.2 - last.3) / lines().map(|line| (line.2 - line.3).max(0.0)).sum::<f64>();
            let harm: f64 = incidents.iter().filter(|it| !it.is_limit_of_a_surge).map(|incident| incident.harm).sum();
            incidents.iter_mut().for_each(|incident| incident.harm *= 1.0 - part);
            let (starved, favoured) = (share(served(&last)), share(served(&first).min(1.0)));
            let evidence = format!(
                "{starved} of the messages of {} were served, against {favoured} of those of {}",
                last.0, first.0
            );
            return incidents.push(run.incident(Cause::Starvation, last.1, &rise, evidence).with_harm(harm * part));
        }
    }
}
