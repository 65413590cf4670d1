//! Judges each pair of runs against its goals, and writes the page.

use std::fmt;

use queuelab::base::units::Unit;
use queuelab::results::Gap;

use super::cases::{CASES, Case, Goal};

const FATES: [&str; 5] = ["messages", "succeeded", "parked", "lost", "duplicates"];
const OTHER_COUNTS: [&str; 2] = ["attempts", "unfinished"];

pub struct Row {
    pub case: &'static Case,
    pub description: String,
    pub broker: String,
    pub quorum: bool,
    pub same_order: Option<bool>,
    pub gaps: Vec<Gap>,
}

impl Row {
    /// Of these results under `total`, the one that is furthest off.
    fn worst(&self, names: &[&str]) -> Option<&Gap> {
        let gaps =
            self.gaps.iter().filter(|gap| names.iter().any(|name| gap.path.to_string() == format!("total.{name}")));
        gaps.max_by(|a, b| a.error().abs().total_cmp(&b.error().abs()))
    }

    /// Each cell's text, and whether it meets its goal.
    fn cells(&self) -> Vec<(String, bool)> {
        let cell = |names: &[&str], exact: bool| match self.worst(names) {
            None => ("-".into(), true),
            Some(gap) if gap.error() == 0.0 => ("exact".into(), true),
            Some(gap) if gap.unit == Unit::Count => {
                (format!("{} {} against {}", gap.path.last(), gap.simulated, gap.live), !exact && gap.is_close())
            }
            Some(gap) => (format!("{:+.1}%", 100.0 * gap.error()), gap.is_close()),
        };
        let order = self.same_order.map_or(("-", true), |same| (if same { "exact" } else { "differs" }, same));
        let mut cells =
            vec![(order.0.into(), order.1), cell(&FATES, self.case.goal != Goal::Close), cell(&OTHER_COUNTS, false)];
        cells.extend(["goodput", "latency.p50", "latency.p99"].map(|name| cell(&[name], false)));
        cells
    }

    fn meets_goals(&self) -> bool {
        self.cells().iter().all(|cell| cell.1)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "| {} | {} | {} |", self.case.name, if self.quorum { "quorum" } else { "classic" }, self.broker)?;
        self.cells()
            .iter()
            .try_for_each(|(text, met)| if *met { write!(f, " {text} |") } else { write!(f, " **{text}** |") })
    }
}

pub fn page(mut rows: Vec<Row>) -> String {
    rows.sort_by_key(|row| (CASES.iter().position(|case| case.name == row.case.name), row.quorum));
    let met = rows.iter().filter(|row| row.meets_goals()).count();
    let lines: String = rows.iter().map(|row| format!("{row}\n")).collect();
    let about = |rows: &[Row]| {
        let Row { case, description, .. } = &rows[0];
        let reason = match case.reason {
            _ if rows.iter().all(Row::meets_goals) => "",
            "" => "Not explained.",
            reason => reason,
        };
        format!("| {} | {description} | {reason} |\n", case.name)
    };
    let scenarios: String = rows.chunk_by(|a, b| a.case.name == b.case.name).map(about).collect();
    format!(
        include_str!("page.md"),
        met = met,
        runs = rows.len(),
        count = CASES.len(),
        lines = lines,
        scenarios = scenarios
    )
}
