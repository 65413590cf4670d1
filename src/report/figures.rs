//! The tables of results that every format shows. Variants are rows, so any number of them fits.

use indexmap::IndexSet;

use super::sweep;
use super::table::{Cell, Column, Row, Table, Tone, busiest};
use super::text::{clip, printable};
use super::totals::{by_broker, causes, overall, summed};
use crate::base::path::Path;
use crate::base::time::seconds;
use crate::base::units::Unit::{self, Count, Factor, PerSecond, Seconds, Share};
use crate::base::units::whole;
use crate::results::{Check, Inquiry, Outcome, Performance, Results, Study};

/// Where the messages went, how long they took, and the work that they caused; or a sweep's one table.
pub fn tables(study: &Study) -> Vec<Table> {
    if let Inquiry::Sweep(grid) = &study.inquiry {
        return vec![sweep::table(study, grid)];
    }
    let mut tables = vec![fates(study), originals(study), speed(study), callers(study), work(study), groups(study)];
    let services = busiest(study, "service", "calls");
    let windows = study.variants.iter().flat_map(|variant| &variant.scenario.windows);
    let names: IndexSet<&str> = windows.map(|window| window.name.as_str()).collect();
    tables.extend(names.into_iter().map(|name| window(study, name, services.first().copied())));
    tables.extend(super::parts::threads(study));
    tables.retain(|table| !table.columns.is_empty());
    tables
}

/// One row for each variant, with the figures that tell them apart.
pub fn overview(study: &Study) -> Table {
    let of = |key| move |variant: &Outcome| reading(overall(variant, key))(variant);
    // Without replies, the user's own service shows only in its queue.
    let of_queues = |read: fn(Performance) -> f64| {
        move |variant: &Outcome| {
            let is_silent = variant.scenario.is_external() && variant.measured.results.value("total.goodput").is_nan();
            (if is_silent { read(Performance::of(&variant.measured.results)) } else { f64::NAN }, None)
        }
    };
    let mut table = Builder::new(study)
        .always("success", Share, of("success_rate"))
        .if_any("lost", Count, of("lost"))
        .if_any("dead-lettered", Count, of("parked"))
        .if_any("unfinished", Count, of("unfinished"))
        .if_any("stale keys", Count, of_consumers("stale_keys"))
        .always("p99", Seconds, of("latency.p99"))
        .always("max backlog", Count, at("total.backlog_max"))
        .if_known("throughput", PerSecond, of_queues(|it| it.throughput))
        .if_known("mean wait", Seconds, of_queues(|it| it.mean))
        .titled(
            "",
            "Success is the share of finished messages that succeeded. 99% of the messages finished within the p99.",
        );
    if study.variants.iter().any(|variant| !variant.passed()) {
        let result = |variant: &Outcome| {
            if variant.passed() { Cell::toned("met", Tone::Plain) } else { Cell::toned("✗ missed", Tone::Bad) }
        };
        table.columns.push(Column {
            heading: "target".into(),
            numeric: true,
            cells: study.variants.iter().map(result).collect(),
        });
    }
    table
}

/// Every expectation of these variants, if they have any.
pub fn expectations(variants: &[Outcome]) -> Option<Table> {
    let checks = || variants.iter().flat_map(|variant| &variant.checks);
    let column = |heading: &str, numeric, cell: fn(&Check) -> Cell| Column {
        heading: heading.into(),
        numeric,
        cells: checks().map(cell).collect(),
    };
    let rows = variants.iter().enumerate().flat_map(|(i, v)| v.checks.iter().map(move |_| Row::variant(i, v)));
    checks().next().map(|_| Table {
        title: String::new(),
        note: String::new(),
        key: "variant".into(),
        rows: rows.collect(),
        columns: vec![
            column("expected", false, |check| printable(&check.condition).into()),
            column("found", true, |check| check.found().into()),
            column("result", false, |check| match check.passed {
                true => Cell::toned("✓ met", Tone::Plain),
                false => Cell::toned("✗ failed", Tone::Bad),
            }),
        ],
    })
}

fn fates(study: &Study) -> Table {
    Builder::new(study)
        .always("messages", Count, at("total.messages"))
        .always("succeeded", Count, at("total.succeeded"))
        .always("parked", Count, at("total.parked"))
        .always("unfinished", Count, at("total.unfinished"))
        .always("lost", Count, at("total.lost"))
        .words("lost by", |results| causes(results, "lost_by"))
        .titled(
            "Where the messages went",
            &format!(
                "Parked messages rest in a dead-letter {} and can be replayed. Unfinished ones were still on their \
                 way at the end. Lost ones are gone.",
                by_broker(study, ["queue", "topic", "queue or topic"])
            ),
        )
}

fn speed(study: &Study) -> Table {
    Builder::new(study)
        .always("success", Share, |variant| reading(overall(variant, "success_rate"))(variant))
        .if_any("unfinished", Count, at("total.unfinished"))
        .always("p50", Seconds, at("total.latency.p50"))
        .always("p90", Seconds, at("total.latency.p90"))
        .always("p99", Seconds, at("total.latency.p99"))
        .always("max", Seconds, at("total.latency.max"))
        .always("goodput", PerSecond, at("total.goodput"))
        .always("max backlog", Count, at("total.backlog_max"))
        .if_known("recovery", Seconds, at("total.recovery_time"))
        .if_any("done at", Seconds, at("total.finished_at"))
        .titled(
            "Latency and throughput",
            "Latency runs from a message's creation to its first success, and unfinished messages count at the age \
             they have reached. Lost and parked messages have none, so read it with the success rate, which is the \
             share of finished messages that succeeded.",
        )
}

fn originals(study: &Study) -> Table {
    let note = "A message that fans out counts once here. It has succeeded when its last branch has, and is lost if \
                any branch is.";
    Builder::new(study)
        .if_known("succeeded", Count, at("original.succeeded"))
        .if_any("parked", Count, at("original.parked"))
        .if_any("unfinished", Count, at("original.unfinished"))
        .if_any("lost", Count, at("original.lost"))
        .if_known("p50", Seconds, at("original.latency.p50"))
        .if_known("p99", Seconds, at("original.latency.p99"))
        .titled("Original messages, through every branch", note)
}

fn callers(study: &Study) -> Table {
    let of_producers = |key: &'static str| {
        move |variant: &Outcome| {
            summed(variant, |path| matches!(path, [kind, _, last] if kind == "producer" && last == key))
        }
    };
    Builder::new(study)
        .if_known("answered", Count, of_producers("answered"))
        .if_known("timeouts", Count, of_producers("timeouts"))
        .if_known("given up", Count, of_producers("gave_up"))
        .titled(
            "Callers that wait",
            "A message can succeed after its caller has stopped waiting. Only an answered call was of use.",
        )
}

fn of_consumers(key: &'static str) -> impl Fn(&Outcome) -> Estimate {
    move |variant| summed(variant, |path| matches!(path, [kind, _, last] if kind == "consumer" && last == key))
}

fn groups(study: &Study) -> Table {
    Builder::new(study)
        .if_known("max lag", Count, of_consumers("lag_max"))
        .if_known("lag at the end", Count, of_consumers("lag"))
        .if_known("rebalances", Count, of_consumers("rebalances"))
        .if_any("evictions", Count, of_consumers("evictions"))
        .words("furthest behind", furthest_behind)
        .titled(
            "Consumer groups",
            "Lag is the end of the log less the committed offset, without retries that wait elsewhere. Several groups \
             are added up.",
        )
}

/// The partition with the most lag at the end.
fn furthest_behind(results: &Results) -> String {
    let lags = results.0.iter().filter_map(|(path, figure)| match &path.0[..] {
        [kind, _, _, number, last] if kind == "consumer" && last == "lag" => Some((number, figure.value)),
        _ => None,
    });
    let worst = lags.filter(|lag| lag.1 > 0.0).min_by(|a, b| b.1.total_cmp(&a.1));
    worst.map(|(number, lag)| format!("partition {number}: {}", whole(lag))).unwrap_or_default()
}

fn work(study: &Study) -> Table {
    Builder::new(study)
        .if_any("attempts", Count, at("total.attempts"))
        .if_any("per message", Factor, at("total.amplification"))
        .if_any("failed", Count, of_consumers("failed"))
        .if_any("duplicates", Count, at("total.duplicates"))
        .if_any("out of order", Count, of_consumers("out_of_order"))
        .if_any("stale keys", Count, of_consumers("stale_keys"))
        .words("dead letters", |results| causes(results, "dead"))
        .titled("Work done by consumers", "Every run of a handler is an attempt, whether a first try or a repeat.")
}

fn window(study: &Study, name: &str, service: Option<&str>) -> Table {
    let window = Path::new(&["window", name]);
    let of = |key| reading(window.join("total").join(key));
    let windows = study.variants.iter().flat_map(|variant| &variant.scenario.windows).filter(|w| w.name == name);
    let moment = |time| study.variants[0].scenario.start_time.show(seconds(time));
    let spans: IndexSet<String> = windows.map(|w| format!("{} to {}", moment(w.from), moment(w.to))).collect();
    let peak = window.join("service").child(service.unwrap_or_default()).join("rate_max");
    Builder::new(study)
        .if_known("created", Count, of("created"))
        .if_known("succeeded", Count, of("succeeded"))
        .if_any("lost", Count, of("lost"))
        .if_known("success", Share, of("success_rate"))
        .if_known("p50", Seconds, of("latency.p50"))
        .if_known("p99", Seconds, of("latency.p99"))
        .if_known("goodput", PerSecond, of("goodput"))
        .if_known("max backlog", Count, of("backlog_max"))
        .if_any("peak load", PerSecond, reading(peak))
        .titled(
            &format!("Window {}, {}", clip(name, 40), Vec::from_iter(spans).join(" or ")),
            "Counts and peaks cover the window alone, and latency covers the messages created in it.",
        )
}

/// A mean, with its interval if there are several runs.
type Estimate = (f64, Option<(f64, f64)>);

fn at(path: &str) -> impl Fn(&Outcome) -> Estimate {
    reading(Path::default().join(path))
}

fn reading(path: Path) -> impl Fn(&Outcome) -> Estimate {
    move |variant| (variant.measured.results.at(&path), variant.measured.intervals.get(&path).copied())
}

struct Builder<'a> {
    study: &'a Study,
    columns: Vec<Column>,
}

impl<'a> Builder<'a> {
    fn new(study: &'a Study) -> Self {
        Self { study, columns: Vec::new() }
    }

    fn always(mut self, heading: &str, unit: Unit, read: impl Fn(&Outcome) -> Estimate) -> Self {
        let is_unseen = |variant: &Outcome| variant.scenario.is_external() && read(variant).0.is_nan();
        if self.study.variants.iter().all(is_unseen) {
            return self;
        }
        let cells = self.study.variants.iter().map(read).map(|(value, interval)| Cell::figure(value, interval, unit));
        self.columns.push(Column { heading: heading.into(), numeric: true, cells: cells.collect() });
        self
    }

    /// A column that is left out when it would hold only zeros, `never` and `n/a`.
    fn if_any(self, heading: &str, unit: Unit, read: impl Fn(&Outcome) -> Estimate) -> Self {
        if self.study.variants.iter().any(|v| read(v).0.is_normal()) { self.always(heading, unit, read) } else { self }
    }

    /// A column that is left out when it would hold only `n/a`.
    fn if_known(self, heading: &str, unit: Unit, read: impl Fn(&Outcome) -> Estimate) -> Self {
        if self.study.variants.iter().all(|v| read(v).0.is_nan()) { self } else { self.always(heading, unit, read) }
    }

    fn words(mut self, heading: &str, text: impl Fn(&Results) -> String) -> Self {
        let cells: Vec<Cell> =
            self.study.variants.iter().map(|v| printable(&text(&v.measured.results)).into()).collect();
        if cells.iter().any(|cell| !cell.text.is_empty()) {
            self.columns.push(Column { heading: heading.into(), numeric: false, cells });
        }
        self
    }

    fn titled(self, title: &str, note: &str) -> Table {
        let rows =
            self.study.variants.iter().enumerate().map(|(index, variant)| Row::variant(index, variant)).collect();
        Table { title: title.into(), note: note.into(), key: "variant".into(), rows, columns: self.columns }
    }
}
