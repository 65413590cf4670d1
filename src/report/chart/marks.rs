//! The moments that charts over time point out: events, windows, alerts, rebalances and the start of the trouble.

use super::{Mark, MarkKind};
use crate::base::path::Path;
use crate::base::time::{NEVER, Time, from_nanos, seconds};
use crate::base::units::show_time;
use crate::report::findings::{delay, trouble_began};
use crate::report::text::clip;
use crate::results::Outcome;
use crate::scenario::{Event, NodeFault, Restart, Scenario};

/// An event that repeats more often than this is marked as one span.
const REPEATS_MARKED: usize = 40;

/// The marks of these variants, each once. An alert or a trouble that only some have names the first of them.
pub fn marks(variants: &[Outcome]) -> Vec<Mark> {
    let each: Vec<Vec<Mark>> =
        variants.iter().map(|v| [events(v), windows(&v.scenario), alerts(v), rebalances(v)].concat()).collect();
    let mut marks = Vec::new();
    for (index, own) in each.iter().enumerate() {
        for mark in own.iter().filter(|mark| !each[..index].iter().any(|earlier| earlier.contains(mark))) {
            let sharers = each.iter().filter(|other| other.contains(mark)).count();
            let mut mark = mark.clone();
            if matches!(mark.kind, MarkKind::Alert | MarkKind::Trouble) && sharers < variants.len() {
                let others = if sharers > 1 { format!(" and {} more", sharers - 1) } else { String::new() };
                mark.label = format!("{}{others}: {}", clip(&variants[index].name, 20), mark.label);
            }
            marks.push(mark);
        }
    }
    marks
}

fn events(variant: &Outcome) -> Vec<Mark> {
    let scenario = &variant.scenario;
    let mark = |label: String, from, to: u64| Mark {
        kind: MarkKind::Event,
        label,
        from: seconds(from),
        to: seconds(to.min(scenario.duration)),
    };
    let mut marks = Vec::new();
    for event in &scenario.events {
        let starts: Vec<u64> = event.starts(scenario.duration).take(REPEATS_MARKED + 1).collect();
        let length = if event.lasts == NEVER { event.over } else { event.lasts };
        if starts.len() > REPEATS_MARKED {
            marks.push(mark(format!("{}, every {}", label(event), show_time(event.every)), event.at, event.until));
        } else {
            marks.extend(starts.iter().map(|&start| {
                mark(label(event), start, start.saturating_add(length).max(deploy_ends(variant, event, start)))
            }));
        }
    }
    marks
}

/// When the rolling update that began at `start` was over, or 0 if the event has none.
fn deploy_ends(variant: &Outcome, event: &Event, start: Time) -> Time {
    let Some(deploy) = event.deploy else { return 0 };
    let (series, name) = (&variant.measured.series, &variant.scenario.consumers[deploy.consumer].name);
    let (rolling, first) = (
        series.rate(&Path::new(&["consumer", name, "deploy_time"])),
        series.times.partition_point(|&end| end <= seconds(start)),
    );
    from_nanos(series.start_of(first + rolling.iter().skip(first).take_while(|&&share| share > 0.0).count()) * 1e9)
}

/// An event's name, and what it does unless the name says so.
fn label(event: &Event) -> String {
    let restart = event.restart.map(|restart| match restart {
        Restart::Clean => "restart",
        Restart::Kill => "broker killed",
        Restart::PowerLoss => "power loss",
    });
    let node = event.fail_node.map(|failure| match failure.how {
        NodeFault::Stop => "node stopped",
        NodeFault::Kill => "node killed",
        NodeFault::Freeze => "node frozen",
    });
    let deeds =
        [restart, node, event.deploy.map(|_| "deploy"), event.purge.map(|_| "purge"), event.replay.map(|_| "replay")]
            .into_iter()
            .flatten();
    let name = event.name.to_lowercase().replace(['_', '-'], " ");
    match Vec::from_iter(deeds.filter(|deed| !name.contains(deed))).join(", ") {
        unsaid if unsaid.is_empty() => event.name.clone(),
        unsaid => format!("{} ({unsaid})", event.name),
    }
}

/// Each step in which a group rebalanced, or one span if there are many.
fn rebalances(variant: &Outcome) -> Vec<Mark> {
    let series = &variant.measured.series;
    let groups = variant.scenario.consumers.iter();
    let rates = Vec::from_iter(groups.map(|group| series.rate(&Path::new(&["consumer", &group.name, "rebalances"]))));
    let rebalanced = |row: &usize| rates.iter().any(|rates| rates.get(*row).is_some_and(|&rate| rate > 0.0));
    let times = Vec::from_iter((0..series.times.len()).filter(rebalanced).map(|row| series.start_of(row)));
    let mark = |label: &str, from, to| Mark { kind: MarkKind::Rebalance, label: label.into(), from, to };
    match times[..] {
        [first, .., last] if times.len() > REPEATS_MARKED => vec![mark("many rebalances", first, last)],
        _ => times.iter().map(|&time| mark("rebalance", time, time)).collect(),
    }
}

fn windows(scenario: &Scenario) -> Vec<Mark> {
    let marks = scenario.windows.iter().map(|window| Mark {
        kind: MarkKind::Window,
        label: format!("window {}", window.name),
        from: seconds(window.from),
        to: seconds(window.to),
    });
    marks.collect()
}

fn alerts(variant: &Outcome) -> Vec<Mark> {
    let began = trouble_began(variant).filter(|_| !variant.scenario.alerts.is_empty());
    let trouble = |at| Mark { kind: MarkKind::Trouble, label: "trouble began".into(), from: at, to: at };
    let mut marks = Vec::from_iter(began.map(trouble));
    for alert in &variant.scenario.alerts {
        let mut firings = variant.measured.firings.iter().filter(|firing| firing.alert == alert.name).peekable();
        let late =
            firings.peek().zip(began).map(|(first, began)| format!(", {} the trouble", delay(first.fired_at, began)));
        let label = format!("alert {}{}", clip(&alert.name, 24), late.unwrap_or_default());
        marks.extend(firings.take(REPEATS_MARKED).map(|firing| Mark {
            kind: MarkKind::Alert,
            label: label.clone(),
            from: firing.fired_at,
            to: firing.cleared_at.min(seconds(variant.scenario.duration)),
        }));
    }
    marks
}
