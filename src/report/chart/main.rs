//! The one chart over time that best shows a verdict.

use super::axis::Axis;
use super::catalogue::{Sampling, line, over_time};
use super::marks::marks;
use super::{Chart, Line, MAIN_HEIGHT, MarkKind, Panel, overlay};
use crate::base::path::Path;
use crate::base::units::Unit;
use crate::report::svg::Pen;
use crate::report::table::busiest;
use crate::report::text::clip;
use crate::report::verdict::Harm;
use crate::results::{Inquiry, Outcome, Study};

struct Subject {
    title: String,
    axis: &'static str,
    path: Path,
    sampling: Sampling,
    unit: Unit,
}

/// For the variants with these indices. With recorded graphs it is the first of those, and the others follow.
pub fn charts(study: &Study, shown: &[usize]) -> Vec<Chart> {
    charts_on(study, shown, shown[0])
}

/// The same, on the subject that tells most about the variant `chooser`.
pub fn charts_on(study: &Study, shown: &[usize], chooser: usize) -> Vec<Chart> {
    if let Some(chart) = overlay::chart(&study.variants, shown) {
        let title = chart.title.clone();
        return chart.led_by(0, title);
    }
    let simulated = match &study.inquiry {
        Inquiry::Live(live) => live.agreements.iter().find(|it| it.live == shown[0]).map(|it| it.simulated),
        _ => None,
    };
    let shown = Vec::from_iter(shown.iter().copied().chain(simulated));
    Vec::from_iter(
        subjects(study, &study.variants[chooser]).into_iter().find_map(|subject| chart(study, &shown, subject)),
    )
}

/// The most telling first. A live run lacks some of them.
fn subjects(study: &Study, variant: &Outcome) -> Vec<Subject> {
    let subject = |title: &str, axis, path, sampling, unit| Subject { title: title.into(), axis, path, sampling, unit };
    let total =
        |title, axis, key, sampling, unit| subject(title, axis, Path::new(&["total"]).join(key), sampling, unit);
    let so_far = |title, key| total(title, "Messages so far", key, Sampling::Level, Unit::Count);
    let backlog = total("The backlog", "Unfinished messages", "unfinished", Sampling::Level, Unit::Count);
    let latency = total("How long messages take", "p99 latency", "latency.p99", Sampling::Step, Unit::Seconds);
    let main = variant.measured.findings.first();
    let overloaded = busiest(study, "service", "timeouts")
        .first()
        .copied()
        .filter(|_| main.is_some_and(|it| it.kind == "retry-storm"));
    let load = overloaded.map(|name| {
        let path = Path::new(&["service", name, "calls"]);
        subject(
            &format!("The load on {}", clip(name, 60)),
            "Calls a second, retries included",
            path,
            Sampling::Rate,
            Unit::PerSecond,
        )
    });
    let harm = Harm::of(variant);
    let damage = match harm.as_ref().map(|harm| harm.result) {
        Some("lost") => Some(so_far("Lost messages", "lost")),
        Some("parked") => Some(so_far("Dead-lettered messages", "parked")),
        Some("duplicates") => Some(so_far("Work that is repeated", "duplicates")),
        Some("stale_keys") => busiest(study, "consumer", "stale_keys").first().map(|name| {
            subject(
                "Keys with an outdated value",
                "Stale keys",
                Path::new(&["consumer", name, "stale_keys"]),
                Sampling::Level,
                Unit::Count,
            )
        }),
        _ => None,
    };
    let depth = busiest(study, "queue", "depth_max").first().map(|name| {
        subject(
            &format!("The depth of {}", clip(name, 60)),
            "Waiting messages",
            Path::new(&["queue", name, "ready_max"]),
            Sampling::Step,
            Unit::Count,
        )
    });
    let usual = if main.is_some() || harm.is_some() { [backlog, latency] } else { [latency, backlog] };
    load.into_iter().chain(damage).chain(usual).chain(depth).collect()
}

fn chart(study: &Study, shown: &[usize], Subject { title, axis, path, sampling, unit }: Subject) -> Option<Chart> {
    let read = |&index: &usize| {
        let variant = &study.variants[index];
        line(
            (study.variants.len() > 1).then_some(&variant.name),
            Pen::nth(index),
            &variant.measured.series,
            &path,
            sampling,
        )
    };
    let mut lines = Vec::from_iter(shown.iter().map(read));
    let first = &study.variants[shown[0]];
    if lines[0].is_blank() {
        return None;
    }
    let y = Axis::covering(lines.iter().flat_map(Line::extent), unit);
    if let [kind, name, _] = &path.0[..]
        && kind == "service"
    {
        let mut capacity = line(
            Some("capacity"),
            Pen::LIMIT,
            &first.measured.series,
            &Path::new(&[kind, name, "capacity"]),
            Sampling::Step,
        );
        capacity.points.iter_mut().filter(|point| point.1 > y.ends()[1]).for_each(|point| point.1 = f64::NAN);
        lines.extend((!capacity.is_blank()).then_some(Line { band: Vec::new(), ..capacity }));
    }
    let mut marks = marks(std::slice::from_ref(first));
    marks.retain(|mark| mark.kind != MarkKind::Window);
    let panel = Panel { title: axis.into(), remark: String::new(), y, lines, marks };
    Some(Chart { panel_height: MAIN_HEIGHT, ..over_time(study, "verdict", &title, "", vec![panel]) })
}
