//! Which charts a study gets, and what goes into each.

use super::axis::Axis;
use super::marks::marks;
use super::{Chart, Line, Panel, Reading, bands, lag, stacked};
use crate::base::path::Path;
use crate::base::time::seconds;
use crate::base::units::Unit;
use crate::report::svg::Pen;
use crate::report::table::busiest;
use crate::report::text::{clip, counted, slug};
use crate::report::totals::{by_broker, overall, unfinished_share};
use crate::results::{Outcome, Series, Study};

const QUEUES_CHARTED: usize = 4;
const SERVICES_CHARTED: usize = 3;
const CONSUMERS_CHARTED: usize = 3;

/// The charts in reading order, which puts signs of trouble first. One with nothing to show is left out.
pub fn catalogue(study: &Study) -> Vec<Chart> {
    let services = busiest(study, "service", "calls");
    let service = |name: &&str| among(service_load(study, name), SERVICES_CHARTED, services.len(), "busiest services");
    let timing_out = busiest(study, "service", "timeouts");
    let (troubled, calm): (Vec<&str>, Vec<&str>) =
        services.iter().take(SERVICES_CHARTED).partition(|name| timing_out.contains(name));

    let queues = busiest(study, "queue", "depth_max");
    let queue = |name: &&str| {
        let (stem, title) = (
            format!("queue-{}", slug(name)),
            format!("{} {name}", by_broker(study, ["Queue", "Topic", "Queue or topic"])),
        );
        let chart = depth(study, &stem, &title, &Path::new(&["queue", name]), ["ready_max", "unacked_max"]);
        among(
            chart,
            QUEUES_CHARTED,
            queues.len(),
            by_broker(study, ["deepest queues", "deepest topics", "deepest queues and topics"]),
        )
    };
    let parks =
        |name: &&str| study.variants.iter().flat_map(|v| &v.scenario.queues).any(|q| q.parks && q.name == *name);
    let (parking, working): (Vec<&str>, Vec<&str>) = queues.iter().copied().take(QUEUES_CHARTED).partition(parks);

    let mut charts = vec![ordering(study)];
    charts.extend(troubled.iter().map(service));
    if queues.len() > QUEUES_CHARTED {
        let title = by_broker(study, ["All queues together", "All topics together", "All queues and topics together"]);
        charts.push(depth(study, "backlog", title, &Path::new(&["total"]), ["ready", "unacked"]));
    }
    let groups = busiest(study, "consumer", "lag_max");
    let lag =
        |name: &&str| among(lag::by_partition(study, name), CONSUMERS_CHARTED, groups.len(), "groups with most lag");
    charts.extend(groups.iter().take(CONSUMERS_CHARTED).map(lag));
    charts.extend(working.iter().map(queue));
    let consumers = busiest(study, "consumer", "attempts");
    let threads =
        |name: &&str| among(stacked::threads(study, name), CONSUMERS_CHARTED, consumers.len(), "busiest consumers");
    charts.extend(consumers.iter().take(CONSUMERS_CHARTED).map(threads));
    charts.push(stacked::messages(study));
    charts.extend([instances(study), rates(study)]);
    charts.extend(calm.iter().map(service));
    charts.extend([latency(study), distribution(study), dead_letters(study)]);
    charts.extend(parking.iter().map(queue));
    charts.retain(|chart| !chart.panels.is_empty());
    charts
}

fn among(mut chart: Chart, shown: usize, all: usize, superlative: &str) -> Chart {
    if all > shown {
        chart.note += &format!(" One of the {shown} {superlative} of {} in use.", Unit::Count.show(all as f64));
    }
    chart
}

/// One column of the series, and how to read it.
struct Measure {
    title: &'static str,
    path: Path,
    sampling: Sampling,
}

#[derive(Clone, Copy)]
pub enum Sampling {
    /// A value that holds for the whole step.
    Step,
    /// A value at the step's end.
    Level,
    /// The growth of a running total, per second.
    Rate,
}

impl Measure {
    fn total(title: &'static str, suffix: &str, sampling: Sampling) -> Self {
        Self { title, path: Path::new(&["total"]).join(suffix), sampling }
    }
}

pub fn line(label: Option<&str>, pen: Pen, series: &Series, path: &Path, sampling: Sampling) -> Line {
    let (values, band) = match (sampling, series.columns.get(path)) {
        // The interval of a running total says nothing about that of its growth.
        (Sampling::Rate, _) | (_, None) => (series.rate(path), &[][..]),
        (_, Some(column)) => (column.values.clone(), &column.band[..]),
    };
    let edges = |row: usize| [series.start_of(row), series.times[row]];
    let place = |[start, end]: [f64; 2]| if let Sampling::Level = sampling { end } else { (start + end) / 2.0 };
    let reading =
        |(row, &value): (usize, &f64)| Reading { x: place(edges(row)), value, interval: band.get(row).copied() };
    let mut line = Line::new(label, pen, values.iter().enumerate().map(reading).collect());
    // Steps wide enough to see are drawn as steps.
    if values.len() <= 60 && !matches!(sampling, Sampling::Level) {
        line.points = values.iter().enumerate().flat_map(|(row, &value)| edges(row).map(|x| (x, value))).collect();
        line.band =
            band.iter().enumerate().flat_map(|(row, &(low, high))| edges(row).map(|x| (x, low, high))).collect();
    }
    line
}

fn rates(study: &Study) -> Chart {
    let mut measures = vec![
        Measure::total("Published", "created", Sampling::Rate),
        Measure::total("Delivered", "delivered", Sampling::Rate),
        Measure::total("Goodput", "goodput", Sampling::Step),
    ];
    // Retries that wait inside a consumer are not deliveries.
    let mut results = study.variants.iter().map(|variant| &variant.measured.results);
    if results.any(|results| results.value("total.attempts") > results.value("total.delivered")) {
        measures.insert(2, Measure::total("Attempted", "attempts", Sampling::Rate));
    }
    let note = "Repeats are included, except in goodput, which counts first successes alone.";
    over_time(study, "rates", "Message rates", note, compared(study, &measures, Unit::PerSecond))
}

fn depth(study: &Study, stem: &str, title: &str, owner: &Path, [ready, unacked]: [&str; 2]) -> Chart {
    let neutral = (
        "Waiting",
        "In hand",
        "Waiting messages have no thread yet; on Kafka and RocketMQ, a client may have fetched them.",
    );
    let (waiting, held, note) = by_broker(
        study,
        [
            ("Ready", "Unacked", "Ready messages wait in the broker; unacked ones are held by a consumer."),
            neutral,
            ("Waiting", "In hand", "In hand means unacked on RabbitMQ, and with a thread on Kafka and RocketMQ."),
        ],
    );
    let measures = [
        Measure { title: waiting, path: owner.join(ready), sampling: Sampling::Step },
        Measure { title: held, path: owner.join(unacked), sampling: Sampling::Step },
    ];
    over_time(study, stem, title, note, compared(study, &measures, Unit::Count))
}

/// A panel for each consumer whose instances change during a run.
fn instances(study: &Study) -> Chart {
    let path = |name: &str| Path::new(&["consumer", name, "instances"]);
    let mut changing = busiest(study, "consumer", "attempts");
    changing.retain(|name| {
        study
            .variants
            .iter()
            .any(|variant| variant.measured.series.at(&path(name)).windows(2).any(|pair| pair[0] != pair[1]))
    });
    let panels = changing.iter().take(CONSUMERS_CHARTED).filter_map(|name| {
        let read = |variant: &Outcome| line(None, Pen::NEUTRAL, &variant.measured.series, &path(name), Sampling::Level);
        overlaid(study, &format!("Instances of {}", clip(name, 40)), Unit::Count, read)
    });
    let chart = over_time(study, "instances", "Consumer instances", "Those that are running.", panels.collect());
    among(chart, CONSUMERS_CHARTED, changing.len(), "busiest consumers")
}

fn latency(study: &Study) -> Chart {
    let mut measures = vec![
        Measure::total("p50", "latency.p50", Sampling::Step),
        Measure::total("p99", "latency.p99", Sampling::Step),
    ];
    if study.variants.len() == 1 {
        measures.insert(1, Measure::total("p90", "latency.p90", Sampling::Step));
        measures.push(Measure::total("max", "latency.max", Sampling::Step));
    }
    let note =
        "From creation to first success, for the messages that succeeded at that time. A gap means that none did.";
    over_time(study, "latency", "Latency over time", note, compared(study, &measures, Unit::Seconds))
}

fn dead_letters(study: &Study) -> Chart {
    let measures = [
        Measure::total("Rejected by a consumer", "dead.rejected", Sampling::Level),
        Measure::total("Expired", "dead.expired", Sampling::Level),
        Measure::total("Pushed out of a full queue", "dead.maxlen", Sampling::Level),
        Measure::total(
            by_broker(study, ["Over the delivery limit", "Out of retries", "Out of deliveries or retries"]),
            "dead.delivery_limit",
            Sampling::Level,
        ),
    ];
    let place = by_broker(study, ["queue", "topic", "queue or topic"]);
    let note = &format!("Messages so far, whether or not a dead-letter {place} received them.");
    over_time(study, "dead-letters", "Dead letters by reason", note, compared(study, &measures, Unit::Count))
}

fn ordering(study: &Study) -> Chart {
    let summed = |variant: &Outcome, key: &str| {
        let series = &variant.measured.series;
        let consumers = variant.scenario.consumers.iter();
        let columns: Vec<&[f64]> = consumers.map(|c| series.at(&Path::new(&["consumer", &c.name, key]))).collect();
        let sum = |row: usize| columns.iter().filter_map(|column| column.get(row)).sum();
        let interval = |row: usize| match &variant.scenario.consumers[..] {
            [only] => series.columns.get(&Path::new(&["consumer", &only.name, key]))?.band.get(row).copied(),
            _ => None,
        };
        let reading = |(row, &x): (usize, &f64)| Reading { x, value: sum(row), interval: interval(row) };
        Line::new(None, Pen::NEUTRAL, series.times.iter().enumerate().map(reading).collect())
    };
    let panels = [("Messages out of order, so far", "out_of_order"), ("Stale keys", "stale_keys")]
        .into_iter()
        .filter_map(|(title, key)| overlaid(study, title, Unit::Count, |variant| summed(variant, key)));
    let note = "Out of order: a later message of the same key succeeded first. Stale: an older write hides a newer.";
    over_time(study, "ordering", "Ordering", note, panels.collect())
}

fn distribution(study: &Study) -> Chart {
    let curve = |variant: &Outcome| {
        let known = variant.measured.latency_curve.iter().filter(|point| point.0 < 1.0);
        let readings = known.map(|&(quantile, value)| Reading { x: Axis::nines(quantile), value, interval: None });
        Line::new(None, Pen::NEUTRAL, readings.collect())
    };
    let mut panels = Vec::from_iter(overlaid(study, "Latency", Unit::Seconds, curve));
    for panel in &mut panels {
        panel.marks.clear();
        for line in &mut panel.lines {
            // A line that all variants share stands for none of them.
            if let Some(variant) = line.variant.map(|index| &study.variants[index]) {
                let results = &variant.measured.results;
                let success = Unit::Share.show(results.at(&overall(variant, "success_rate")));
                let waiting =
                    unfinished_share(results).map(|share| format!(", {} unfinished", Unit::Share.show(share)));
                line.label =
                    Some(format!("{} ({success} success{})", clip(&variant.name, 24), waiting.unwrap_or_default()));
            }
        }
    }
    let quantiles = study.variants.iter().flat_map(|variant| &variant.measured.latency_curve).map(|point| point.0);
    let x = Axis::percentiles(&quantiles.filter(|&quantile| quantile < 1.0).collect::<Vec<_>>());
    let note = "Unfinished messages count at the age they have reached. Lost and parked ones have no latency.";
    Chart {
        x,
        x_title: "Percentile".into(),
        ..over_time(study, "latency-distribution", "Latency distribution", note, panels)
    }
}

/// Each variant gets a panel, since each has a capacity of its own, and waves of load would hide one another.
fn service_load(study: &Study, name: &str) -> Chart {
    let service = Path::new(&["service", name]);
    let mut panels = Vec::new();
    for (index, variant) in study.variants.iter().enumerate() {
        let series = &variant.measured.series;
        let calls = line(None, Pen { dashes: None, ..Pen::nth(index) }, series, &service.join("calls"), Sampling::Rate);
        if calls.points.is_empty() {
            continue;
        }
        let capacity = line(Some("capacity"), Pen::LIMIT, series, &service.join("capacity"), Sampling::Step);
        let lines = vec![Line { filled: true, ..calls }, Line { band: Vec::new(), ..capacity }];
        let result = |key| variant.measured.results.at(&service.join(key));
        let mut title = format!("{}: peak {}", clip(&variant.name, 24), Unit::PerSecond.show(result("rate_max")));
        if result("timeouts") > 0.0 {
            title += &format!(", {}", counted(result("timeouts"), "timeout"));
        }
        panels.push((title, lines, marks(std::slice::from_ref(variant))));
    }
    let peak = |line: usize| panels.iter().flat_map(|panel| panel.1[line].values()).fold(0.0, f64::max);
    let (load, capacity) = (peak(0), peak(1));
    let mut note = String::from("Calls a second, retries included. The peak is the busiest whole second.");
    // A capacity far above the load would flatten it.
    let top = if capacity <= 4.0 * load { load.max(capacity) } else { load };
    if capacity > top {
        note += &format!(" Capacity reaches {}, which is off the scale.", Unit::PerSecond.show(capacity));
    }
    let y = Axis::covering([top].into_iter(), Unit::PerSecond);
    let panels: Vec<Panel> = (panels.into_iter())
        .map(|(title, mut lines, marks)| {
            lines[1].points.iter_mut().filter(|point| point.1 > top).for_each(|point| point.1 = f64::NAN);
            lines.retain(|line| line.values().next().is_some());
            Panel { title, remark: String::new(), y: y.clone(), lines, marks }
        })
        .collect();
    let (columns, panel_height) = match panels.len() {
        0..=2 => (1, 170),
        3..=6 => (1, 90),
        _ => (2, 90),
    };
    let title = format!("Load on {name}");
    Chart { columns, panel_height, ..over_time(study, &format!("service-{}", slug(name)), &title, &note, panels) }
}

pub fn over_time(study: &Study, stem: &str, title: &str, note: &str, panels: Vec<Panel>) -> Chart {
    let end = study.variants.iter().map(|variant| variant.scenario.duration).fold(1, u64::max);
    let banded = panels.iter().flat_map(|panel| &panel.lines).any(|line| !line.band.is_empty());
    Chart {
        stem: stem.into(),
        title: title.into(),
        note: format!("{note}{}", if banded { bands(study) } else { "" }).trim().into(),
        x: Axis::time(seconds(end), study.variants[0].scenario.start_time),
        x_title: study.variants[0].scenario.start_time.caption(),
        panel_height: if panels.len() == 1 { 220 } else { 130 },
        columns: 1,
        panels,
    }
}

/// A panel for each measure with the variants overlaid, or for a lone variant one panel with the measures overlaid.
fn compared(study: &Study, measures: &[Measure], unit: Unit) -> Vec<Panel> {
    let read = |variant: &Outcome, m: &Measure| {
        line(Some(m.title), Pen::NEUTRAL, &variant.measured.series, &m.path, m.sampling)
    };
    let [only] = &study.variants[..] else {
        return measures.iter().filter_map(|m| overlaid(study, m.title, unit, |variant| read(variant, m))).collect();
    };
    let lines = measures.iter().enumerate().map(|(index, m)| Line { pen: Pen::nth(index), ..read(only, m) });
    let title = match unit {
        Unit::Seconds => "Latency",
        Unit::PerSecond => "Messages a second",
        _ => "Messages",
    };
    Vec::from_iter(panel(study, title, unit, lines.filter(|line| !line.is_blank()).collect()))
}

fn overlaid(study: &Study, title: &str, unit: Unit, read: impl Fn(&Outcome) -> Line) -> Option<Panel> {
    let several = study.variants.len() > 1;
    let lines: Vec<Line> = (study.variants.iter().enumerate())
        .map(|(index, variant)| Line {
            variant: Some(index),
            label: several.then(|| variant.name.clone()),
            pen: Pen::nth(index),
            ..read(variant)
        })
        .filter(|line| !line.points.is_empty())
        .collect();
    if several && lines.len() == study.variants.len() && lines.iter().all(|line| line.coincides(&lines[0])) {
        let common = Line { label: None, pen: Pen::NEUTRAL, variant: None, ..lines[0].clone() };
        return Some(Panel { remark: "the same in every variant".into(), ..panel(study, title, unit, vec![common])? });
    }
    let remark = covered(&lines);
    Some(Panel { remark, ..panel(study, title, unit, lines)? })
}

/// Says which lines cannot be seen, because a later one lies exactly on top.
fn covered(lines: &[Line]) -> String {
    let name = |line: &Line| clip(line.label.as_deref().unwrap_or_default(), 20);
    let pairs = lines.iter().enumerate().filter(|(_, line)| !line.is_blank()).filter_map(|(index, line)| {
        let cover = lines[index + 1..].iter().rfind(|other| line.coincides(other))?;
        Some(format!("{} lies under {}", name(line), name(cover)))
    });
    match pairs.collect::<Vec<_>>() {
        pairs if pairs.len() > 2 => format!("{} lines lie under others", pairs.len()),
        pairs => pairs.join("; "),
    }
}

fn panel(study: &Study, title: &str, unit: Unit, lines: Vec<Line>) -> Option<Panel> {
    (!lines.iter().all(Line::is_blank)).then(|| Panel {
        title: title.into(),
        remark: String::new(),
        y: Axis::covering(lines.iter().flat_map(Line::extent), unit),
        marks: marks(&study.variants),
        lines,
    })
}
