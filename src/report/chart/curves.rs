//! Results against a setting: the curves of a sweep with one axis, and of a plan.

use super::axis::Axis;
use super::{Chart, Line, Mark, MarkKind, Panel, Reading};
use crate::base::units::Unit;
use crate::report::svg::Pen;
use crate::report::sweep::{Metric, find_knees, label, variants};
use crate::report::text::{capitalised, clip, slug};
use crate::report::words::{self, caption};
use crate::results::{
    Check, FleetPlan, LoadLimit, LoadStep, Offer, Outcome, Performance, Plan, Search, Setting, Study, Sweep,
};

/// A panel for each metric, with a line for each variant.
pub fn sweep<'a>(study: &'a Study, sweep: &Sweep, metrics: &[Metric]) -> Vec<Chart> {
    let axis = &sweep.axes[0];
    let columns = if metrics.len() > 3 { 2 } else { 1 };
    let (x, places) = Axis::settings(&axis.values.iter().collect::<Vec<_>>(), axis.unit, 12 / columns);
    let (variants, knees) = (variants(sweep), find_knees(study, sweep));
    let panel = |metric: &Metric| {
        let line = |(index, &variant): (usize, &&str)| {
            let own = sweep.points.iter().zip(&study.variants).filter(|(point, _)| point.variant == variant);
            let mut readings: Vec<Reading> = own
                .map(|(point, outcome)| {
                    let (value, interval) = metric.read(outcome);
                    Reading { x: places[point.at[0]], value, interval }
                })
                .collect();
            readings.sort_by(|a, b| a.x.total_cmp(&b.x));
            let knee = knees.iter().find(|knee| knee.variant == variant && knee.result == metric.path).map(|knee| {
                let place = (places[sweep.points[knee.point].at[0]], metric.value(&study.variants[knee.point]));
                (place, format!("knee at {}", label(knee.setting)))
            });
            let name = (variants.len() > 1).then_some(variant);
            Line { knee, dotted: true, ..Line::new(name, Pen::nth(index), readings) }
        };
        let mut lines: Vec<Line> = variants.iter().enumerate().map(line).collect();
        let bounds = |point: &'a Outcome| point.checks.iter().filter(|c| c.path == metric.path).map(|c| c.allowed);
        // Variants that expect different things have no one limit to draw.
        if study.variants.iter().all(|point| bounds(point).eq(bounds(&study.variants[0]))) {
            lines.extend(bounds(&study.variants[0]).flat_map(|allowed| limits(allowed, &x)));
        }
        against_setting(caption(&metric.path), metric.unit, lines, Vec::new())
    };
    let chart = Chart {
        stem: "sweep".into(),
        title: "The other results that change".into(),
        note: format!("Each dot is one point of the sweep.{}", super::bands(study)),
        panels: metrics.iter().map(panel).collect(),
        x,
        x_title: clip(&axis.path, 60),
        panel_height: 150,
        columns,
    };
    chart.led_by(0, against(&metrics.first().map(|metric| caption(&metric.path)).unwrap_or_default(), &axis.path))
}

fn against(result: &str, path: &str) -> String {
    format!("{} against {}", capitalised(result), words::setting(path).replace('`', "")).replace("P99", "p99")
}

/// For each variant, the condition that decided its answer, and then the others.
pub fn plan(study: &Study, plan: &Plan) -> Vec<Chart> {
    let chart = |(index, search): (usize, &Search)| {
        let variant = &study.variants[index];
        let settings: Vec<&Setting> = search.tried.iter().map(|probe| &probe.setting).collect();
        let (x, places) = Axis::settings(&settings, plan.unit, 12);
        let marks = passing(search, &places);
        let panel = |(nth, check): (usize, &Check)| {
            let readings = search.tried.iter().zip(&places).map(|(probe, &x)| {
                let check = probe.checks.get(nth);
                Reading { x, value: check.map_or(f64::NAN, |c| c.actual.value), interval: check.map(|c| c.judged) }
            });
            let mut lines = vec![Line { dotted: true, ..Line::new(None, Pen::nth(index), readings.collect()) }];
            lines.extend(limits(check.allowed, &x));
            against_setting(clip(&check.condition, 70), check.actual.unit, lines, marks.clone())
        };
        let panels: Vec<Panel> = variant.checks.iter().enumerate().map(panel).collect();
        let several = plan.searches.len() > 1;
        let edge = plan.bolder(search).filter(|probe| !probe.checks.is_empty());
        let deciding = words::deciding(edge.map_or(&variant.checks, |probe| &probe.checks)).unwrap_or(0);
        let owner = if several { format!(", in {}", variant.name) } else { String::new() };
        let title = against(&caption(&variant.checks[deciding].path), &plan.path) + &owner;
        let chart = Chart {
            stem: if several { format!("plan-{}", slug(&variant.name)) } else { "plan".into() },
            title: format!("The other conditions{owner}"),
            note: "Each dot is a value that was tried. Its band, the spread over the runs, must be within the limit."
                .into(),
            x,
            x_title: clip(&plan.path, 100),
            panel_height: 140,
            panels,
            columns: 1,
        };
        chart.led_by(deciding, title)
    };
    plan.searches.iter().enumerate().flat_map(chart).collect()
}

/// For each variant, the deciding result against the price of the fleet.
pub fn offers(study: &Study, plans: &[FleetPlan]) -> Vec<Chart> {
    let chart = |(index, (variant, plan)): (usize, (&Outcome, &FleetPlan))| {
        let price =
            |offer: &Offer| Setting { text: Unit::Factor.show(offer.price_an_hour), number: offer.price_an_hour };
        let prices = Vec::from_iter(plan.offers.iter().map(price));
        let (x, _) = Axis::settings(&Vec::from_iter(&prices), Unit::Factor, 12);
        let readings =
            plan.offers.iter().map(|offer| Reading { x: offer.price_an_hour, value: offer.figure, interval: None });
        let knee = plan
            .offers
            .iter()
            .find(|offer| offer.is_answer)
            .map(|it| ((it.price_an_hour, it.figure), "the answer".into()));
        let mut lines = vec![Line { dotted: true, knee, ..Line::new(None, Pen::nth(index), readings.collect()) }];
        lines.extend(limits(plan.deciding.allowed, &x));
        Chart {
            stem: if plans.len() > 1 { format!("plan-{}", slug(&variant.name)) } else { "plan".into() },
            title: if plans.len() > 1 {
                format!("What the money buys in {}", variant.name)
            } else {
                "What the money buys".into()
            },
            note: match plan.confidence {
                Some(_) => "Each dot is one run at the stated values. A cheaper fleet may pass there, but not often enough with the uncertain inputs.",
                None => "Each dot is one run of a fleet at the stated values.",
            }.into(),
            panels: vec![against_setting(
                clip(&plan.deciding.condition, 70),
                plan.deciding.actual.unit,
                lines,
                Vec::new(),
            )],
            x,
            x_title: "Price an hour".into(),
            panel_height: super::MAIN_HEIGHT,
            columns: 1,
        }
    };
    study.variants.iter().zip(plans).enumerate().filter(|(_, (_, plan))| plan.offers.len() > 1).map(chart).collect()
}

/// A panel for each figure of a live search, with what was measured and what its model gives.
pub fn limit(limit: &LoadLimit) -> Vec<Chart> {
    let (x, places) = Axis::settings(&Vec::from_iter(limit.steps.iter().map(|step| &step.setting)), limit.unit, 6);
    let passes = limit.answer.map(|last| Mark {
        kind: MarkKind::Passing,
        label: "passes".into(),
        from: places[0],
        to: places[last],
    });
    let panel = |&(name, unit, read): &(&str, _, fn(&Performance) -> f64)| {
        let line = |name, pen, of: fn(&LoadStep) -> Option<Performance>| {
            let readings = limit
                .steps
                .iter()
                .zip(&places)
                .filter_map(|(step, &x)| Some(Reading { x, value: read(&of(step)?), interval: None }));
            Line { dotted: true, ..Line::new(Some(name), Pen::nth(pen), readings.collect()) }
        };
        let mut lines =
            vec![line("measured", 0, |step| Some(step.measured)), line("fitted model", 1, |step| step.modelled)];
        lines.retain(|line| !line.is_blank());
        (!lines.is_empty()).then(|| against_setting(name.into(), unit, lines, Vec::from_iter(passes.clone())))
    };
    let chart = Chart {
        stem: "load".into(),
        title: "The other figures against load".into(),
        note: "Each dot is one run.".into(),
        panels: crate::report::limit::FIGURES.iter().filter_map(panel).collect(),
        x,
        x_title: clip(&limit.path, 60),
        panel_height: 150,
        columns: 2,
    };
    // The last is the p99, or the mean wait if the service gives no replies.
    let last = chart.panels.len().saturating_sub(1);
    chart.led_by(last, "Latency against load".into())
}

fn passing(search: &Search, places: &[f64]) -> Vec<Mark> {
    let at = |index: usize| label(&search.tried[index].setting);
    let mark = |(first, last): (usize, usize)| Mark {
        kind: MarkKind::Passing,
        label: if first == last {
            format!("{} passes", at(first))
        } else {
            format!("{} to {} pass", at(first), at(last))
        },
        from: places[first],
        to: places[last],
    };
    search.passing_ranges().into_iter().map(mark).collect()
}

fn limits((low, high): (f64, f64), x: &Axis) -> Vec<Line> {
    // Strict comparisons put their limits one bit from zero, or from infinity.
    let ends = [Some(low).filter(|&low| low > 1e-12), Some(high.max(0.0))].into_iter().flatten();
    let line = |limit| Line {
        points: x.ends().map(|x| (x, limit)).into(),
        ..Line::new(Some("limit"), Pen::LIMIT, Vec::new())
    };
    ends.filter(|&limit| limit < f64::MAX).map(line).collect()
}

fn against_setting(title: String, unit: Unit, lines: Vec<Line>, marks: Vec<Mark>) -> Panel {
    let never = lines.iter().flat_map(|line| &line.readings).any(|reading| reading.value.is_infinite());
    let remark = if never { "a gap is never".into() } else { String::new() };
    Panel { title, remark, y: Axis::covering(lines.iter().flat_map(Line::extent), unit), lines, marks }
}
