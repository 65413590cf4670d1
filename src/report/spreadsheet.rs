//! `series.csv` and `sweep.csv`. With several runs, each result's column is followed by the ends of its interval.

use std::fmt::Write as _;
use std::io;

use indexmap::IndexSet;
use rayon::prelude::*;

use super::sweep::metrics;
use super::text::printable;
use super::totals::has_several_runs;
use crate::base::path::Path;
use crate::results::{Outcome, Study, Sweep};

/// How many variants' rows are held in memory at once.
const BATCH: usize = 16;

/// One row for each step of each variant. A figure that a variant lacks is an empty field.
pub fn write_series(study: &Study, mut out: impl io::Write) -> io::Result<()> {
    let paths: IndexSet<&Path> = study.variants.iter().flat_map(|v| v.measured.series.columns.keys()).collect();
    let banded = has_several_runs(study);
    let mut header = Sheet::new(banded);
    header.words(["variant", "time"])?;
    paths.iter().try_for_each(|path| header.heading(path))?;
    header.end_row()?;
    out.write_all(&header.finish()?)?;
    let rows = |variant: &Outcome| {
        let (mut sheet, series, name) = (Sheet::new(banded), &variant.measured.series, inert(&variant.name));
        let columns: Vec<_> = paths.iter().map(|&path| series.columns.get(path)).collect();
        for (row, &time) in series.times.iter().enumerate() {
            sheet.csv.write_field(&name)?;
            sheet.number(time)?;
            for column in &columns {
                let value = column.and_then(|column| column.values.get(row)).copied().unwrap_or(f64::NAN);
                sheet.result(value, column.and_then(|column| column.band.get(row)).copied())?;
            }
            sheet.end_row()?;
        }
        sheet.finish()
    };
    for batch in study.variants.chunks(BATCH) {
        let sheets: Vec<Vec<u8>> = batch.par_iter().map(rows).collect::<io::Result<_>>()?;
        sheets.iter().try_for_each(|sheet| out.write_all(sheet))?;
    }
    Ok(())
}

/// One row for each point.
pub fn write_sweep(study: &Study, sweep: &Sweep, mut out: impl io::Write) -> io::Result<()> {
    let (mut sheet, metrics) = (Sheet::new(has_several_runs(study)), metrics(study));
    sheet.words(["variant", "passed"].into_iter().chain(sweep.axes.iter().map(|axis| axis.path.as_str())))?;
    metrics.iter().try_for_each(|metric| sheet.heading(&metric.path))?;
    sheet.words(["findings"])?;
    sheet.end_row()?;
    for (point, outcome) in sweep.points.iter().zip(&study.variants) {
        sheet.words([point.variant.as_str(), if outcome.passed() { "true" } else { "false" }])?;
        for setting in sweep.axes.iter().zip(&point.at).map(|(axis, &at)| &axis.values[at]) {
            match setting.number {
                number if number.is_finite() => sheet.number(number)?,
                _ => sheet.words([setting.text.trim_matches('"')])?,
            }
        }
        for (value, interval) in metrics.iter().map(|metric| metric.read(outcome)) {
            sheet.result(value, interval)?;
        }
        let kinds: IndexSet<&str> = outcome.measured.findings.iter().map(|finding| finding.kind).collect();
        sheet.words([Vec::from_iter(kinds).join(" ").as_str()])?;
        sheet.end_row()?;
    }
    out.write_all(&sheet.finish()?)
}

struct Sheet {
    csv: csv::Writer<Vec<u8>>,
    banded: bool,
    field: String,
}

impl Sheet {
    fn new(banded: bool) -> Self {
        Self { csv: csv::Writer::from_writer(Vec::new()), banded, field: String::new() }
    }

    fn words<'a>(&mut self, texts: impl IntoIterator<Item = &'a str>) -> csv::Result<()> {
        texts.into_iter().try_for_each(|text| self.csv.write_field(inert(text)))
    }

    fn heading(&mut self, path: &Path) -> csv::Result<()> {
        let suffixes: &[&str] = if self.banded { &["", ".low", ".high"] } else { &[""] };
        suffixes.iter().try_for_each(|suffix| self.csv.write_field(format!("{path}{suffix}")))
    }

    fn result(&mut self, value: f64, interval: Option<(f64, f64)>) -> io::Result<()> {
        self.number(value)?;
        let (low, high) = interval.unwrap_or((f64::NAN, f64::NAN));
        if self.banded { self.number(low).and(self.number(high)) } else { Ok(()) }
    }

    fn number(&mut self, value: f64) -> io::Result<()> {
        self.field.clear();
        match value {
            // Most fields are counts, and integers print several times faster.
            _ if value as i64 as f64 == value => write!(self.field, "{}", value as i64),
            _ if value.is_finite() => write!(self.field, "{}", (value * 1e9).round() / 1e9),
            _ => Ok(()),
        }
        .map_err(io::Error::other)?;
        Ok(self.csv.write_field(&self.field)?)
    }

    fn end_row(&mut self) -> csv::Result<()> {
        self.csv.write_record(None::<&[u8]>)
    }

    fn finish(self) -> io::Result<Vec<u8>> {
        self.csv.into_inner().map_err(csv::IntoInnerError::into_error)
    }
}

/// A leading apostrophe keeps a spreadsheet from running a name as a formula.
fn inert(name: &str) -> String {
    let name = printable(name);
    if name.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{name}") } else { name }
}
