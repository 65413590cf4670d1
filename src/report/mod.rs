//! Every output of a [`Study`]: the terminal summary, JSON, CSV, charts, and the HTML and Markdown pages.
//!
//! `html`, `markdown`, `terminal`, `json` and `spreadsheet` each write one format. The other modules decide what to say, as
//! plain data.

mod assumptions;
mod cautions;
mod chart;
mod comparison;
mod directory;
mod figures;
mod findings;
mod fit;
mod fix;
mod fleet;
mod html;
mod json;
mod knee;
mod limit;
mod live;
mod markdown;
mod parts;
mod placeholders;
mod plan;
mod saved;
mod section;
mod spreadsheet;
mod story;
mod svg;
mod sweep;
mod table;
mod terminal;
mod text;
mod topology;
mod totals;
mod uncertainty;
mod verdict;
mod words;
pub mod workbench;

use std::io;
use std::path::Path;

pub use directory::check_destination;
pub use findings::set_options;
pub use json::json;
pub use placeholders::named as named_placeholders;
pub use saved::SavedScenario;
pub use terminal::{Detail, terminal};

use crate::results::{Inquiry, Outcome, Study};

/// Writes the pages, the data and `charts/*.svg` into `dir`, in place of an earlier report.
pub fn write(study: &Study, dir: &Path) -> io::Result<()> {
    let staging = directory::Staging::new(dir)?;
    let (pages, data) = rayon::join(|| write_pages(study, &staging), || write_data(study, &staging));
    pages.and(data)?;
    staging.commit()
}

/// `report.html` by itself.
pub fn page(study: &Study) -> String {
    let verdict = verdict::Verdict::of(study);
    html::page(study, &verdict, &drawings(study, &verdict))
}

fn drawings(study: &Study, verdict: &verdict::Verdict) -> Drawings {
    let told = told_one_by_one(study);
    Drawings {
        answer: chart::of_answer(study, verdict),
        over_time: if told.is_empty() { Vec::new() } else { chart::catalogue(study).iter().map(chart::draw).collect() },
        topologies: told.iter().map(topology::draw).collect(),
    }
}

fn write_pages(study: &Study, staging: &directory::Staging) -> io::Result<()> {
    let verdict = verdict::Verdict::of(study);
    let drawings = drawings(study, &verdict);
    staging.add(directory::PAGE, &html::page(study, &verdict, &drawings))?;
    staging.add(directory::MARKDOWN, &markdown::page(study, &verdict, &drawings))?;
    let mut files = drawings.answer.drawings.iter().chain(&drawings.over_time).chain(drawings.topologies.first());
    files.try_for_each(|drawing| staging.add_chart(drawing))
}

fn write_data(study: &Study, staging: &directory::Staging) -> io::Result<()> {
    staging.add(directory::RESULTS, &json(study))?;
    if let Inquiry::Sweep(sweep) = &study.inquiry {
        spreadsheet::write_sweep(study, sweep, staging.create(directory::SWEEP)?)?;
    }
    spreadsheet::write_series(study, staging.create(directory::SERIES)?)
}

struct Drawings {
    answer: chart::Answer,
    over_time: Vec<svg::Drawing>,
    /// One for each variant that is told by itself.
    topologies: Vec<svg::Drawing>,
}

/// The variants that get a story, time charts and a topology. A sweep has too many points for that.
fn told_one_by_one(study: &Study) -> &[Outcome] {
    if let Inquiry::Sweep(_) = study.inquiry { &[] } else { &study.variants }
}
