//! A sweep's one table, and the knees of its curves.

use indexmap::{IndexMap, IndexSet};

use super::knee::knee;
use super::section::Section;
use super::table::{Cell, Column, Row, Table, Tone, busiest, with_intervals};
use super::text::{clip, listed};
use super::totals::dead_letters;
use super::words::caption;
use crate::base::path::Path;
use crate::base::units::Unit;
use crate::results::{Outcome, Setting, Study, Sweep};

const SERVICES_SHOWN: usize = 2;
/// A count that changes by no more than this may do so by chance, even if one run cannot show it.
const COUNT_NOISE: f64 = 10.0;

/// A result that a sweep reports at every point.
pub struct Metric {
    pub path: Path,
    pub unit: Unit,
    /// Whether an expectation names it.
    pub expected: bool,
}

impl Metric {
    pub fn value(&self, point: &Outcome) -> f64 {
        self.read(point).0
    }

    /// The mean, and its interval if there are several runs.
    pub fn read(&self, point: &Outcome) -> (f64, Option<(f64, f64)>) {
        if *self.path.0 == ["total", "dead"] {
            return dead_letters(point);
        }
        (point.measured.results.at(&self.path), point.measured.intervals.get(&self.path).copied())
    }

    pub fn cell(&self, point: &Outcome) -> Cell {
        let (value, interval) = self.read(point);
        Cell::figure(value, interval, self.unit)
    }
}

/// The usual results that some point has, and then any others that expectations name.
pub fn metrics(study: &Study) -> Vec<Metric> {
    let total = |key, unit| (Path::new(&["total"]).join(key), unit);
    let mut units = IndexMap::from([total("amplification", Unit::Factor)]);
    let services = busiest(study, "service", "calls").into_iter().take(SERVICES_SHOWN);
    units.extend(services.map(|name| (Path::new(&["service", name, "rate_max"]), Unit::PerSecond)));
    units.extend([
        total("dead", Unit::Count),
        total("lost", Unit::Count),
        total("recovery_time", Unit::Seconds),
        total("latency.p99", Unit::Seconds),
        total("success_rate", Unit::Share),
        total("goodput", Unit::PerSecond),
        total("backlog_max", Unit::Count),
    ]);
    let checks = study.variants.iter().flat_map(|point| &point.checks);
    let expected: IndexMap<&Path, Unit> = checks.map(|check| (&check.path, check.actual.unit)).collect();
    units.extend(expected.iter().map(|(&path, &unit)| (path.clone(), unit)));
    let all = units.into_iter().map(|(path, unit)| Metric { expected: expected.contains_key(&path), path, unit });
    all.filter(|metric| study.variants.iter().any(|point| !metric.value(point).is_nan())).collect()
}

/// The variants of the file, in order.
pub fn variants(sweep: &Sweep) -> IndexSet<&str> {
    sweep.points.iter().map(|point| point.variant.as_str()).collect()
}

pub fn label(setting: &Setting) -> String {
    clip(setting.text.trim_matches('"'), 40)
}

pub fn table(study: &Study, sweep: &Sweep) -> Table {
    let column = |heading: String, numeric, cell: &dyn Fn(&Outcome) -> Cell| Column {
        heading,
        numeric,
        cells: study.variants.iter().map(cell).collect(),
    };
    let mut columns = Vec::new();
    for (index, axis) in sweep.axes.iter().enumerate() {
        let cells = sweep.points.iter().map(|point| Cell::toned(&label(&axis.values[point.at[index]]), Tone::Key));
        columns.push(Column { heading: clip(&axis.path, 60), numeric: true, cells: cells.collect() });
    }
    columns.extend(metrics(study).iter().map(|m| column(caption(&m.path), true, &|point| m.cell(point))));
    if study.variants.iter().any(|point| !point.checks.is_empty()) {
        columns.push(column("expect".into(), true, &|point| match point.checks.is_empty() {
            true => Cell::default(),
            false if point.passed() => Cell::toned("pass", Tone::Good),
            false => Cell::toned("fail", Tone::Bad),
        }));
    }
    let variants = variants(sweep);
    let row = |name: &str| Row { label: name.into(), pen: variants.get_index_of(name) };
    let note = "Amplification is attempts for each message. Peak load is a service's busiest whole second. Recovery \
                runs from the end of the last event. Lost and parked messages have no latency, so read p99 with the \
                success rate. sweep.csv also lists each point's findings.";
    Table {
        title: "Every point".into(),
        note: with_intervals(study, note),
        key: "variant".into(),
        rows: sweep.points.iter().map(|point| row(&point.variant)).collect(),
        columns,
    }
}

pub struct Knee<'a> {
    pub variant: &'a str,
    pub result: Path,
    pub setting: &'a Setting,
    /// An index into the study's variants.
    pub point: usize,
}

/// The knees in latency, goodput and the expected results, if the sweep has one axis.
pub fn find_knees<'a>(study: &Study, sweep: &'a Sweep) -> Vec<Knee<'a>> {
    let [axis] = &sweep.axes[..] else { return Vec::new() };
    let setting = |point: usize| &axis.values[sweep.points[point].at[0]];
    let mut metrics = metrics(study);
    metrics.retain(|metric| metric.expected || matches!(metric.path.last(), "p99" | "goodput"));
    let mut knees = Vec::new();
    for variant in variants(sweep) {
        for metric in &metrics {
            let place = |point: usize| (setting(point).number, metric.value(&study.variants[point]));
            let mut points: Vec<usize> = (0..sweep.points.len()).collect();
            points.retain(|&p| sweep.points[p].variant == variant && (place(p).0 + place(p).1).is_finite());
            points.sort_by(|&a, &b| setting(a).number.total_cmp(&setting(b).number));
            let intervals = points.iter().filter_map(|&point| metric.read(&study.variants[point]).1);
            let width = intervals.map(|(low, high)| high - low).sum::<f64>() / points.len() as f64;
            let noise = width.max(if metric.unit == Unit::Count { COUNT_NOISE } else { 0.0 });
            if let Some(index) =
                knee(&points.iter().map(|&point| place(point)).collect::<Vec<_>>(), noise, metric.unit == Unit::Seconds)
            {
                let point = points[index];
                knees.push(Knee { variant, result: metric.path.clone(), setting: setting(point), point });
            }
        }
    }
    knees
}

pub fn knees(study: &Study, sweep: &Sweep) -> Option<Section> {
    let mut variants: IndexMap<&str, Vec<String>> = IndexMap::new();
    for knee in find_knees(study, sweep) {
        let figure = study.variants[knee.point].measured.results.0[&knee.result];
        let text = format!("{} at {} (where it is {figure})", caption(&knee.result), label(knee.setting));
        variants.entry(knee.variant).or_default().push(text);
    }
    let fact = |(name, bends): (&&str, &Vec<String>)| (clip(name, 60), format!("A knee in {}.", listed(bends)));
    (!variants.is_empty()).then(|| Section {
        title: format!("Knees along {}", clip(&sweep.axes[0].path, 80)),
        facts: variants.iter().map(fact).collect(),
        note: "A knee is where a curve bends sharply: the point furthest from the line between its ends.".into(),
        ..Section::default()
    })
}
