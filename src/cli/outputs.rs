//! Where a command's output goes: the terminal, the report's folder and the trace file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressStyle};
use queuelab::base::failure::{Failure, Stopped};
use queuelab::base::problem::Problem;
use queuelab::engine::metrics::TraceWriter;
use queuelab::report;
use queuelab::results::Study;
use queuelab::scenario::Scenario;

use super::Passed;
use super::args::Shared;

/// A reader that has closed the pipe wants no more, which is not an error.
pub fn print(text: &str) -> Result<(), Stopped> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(unwritable("standard output".as_ref(), error)),
        _ => Ok(()),
    }
}

/// If standard error cannot be written, there is nowhere left to say so.
pub fn complain(text: &str) {
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn unwritable(path: &Path, error: io::Error) -> Stopped {
    Stopped { cause: format!("cannot write {}: {error}", path.display()), fix: String::new() }
}

/// The places to write to, checked before any time is spent on a run.
pub struct Outputs {
    json: bool,
    detail: report::Detail,
    folder: Option<PathBuf>,
    trace: Option<PathBuf>,
}

impl Outputs {
    pub fn new(shared: &Shared, default_folder: &str, inputs: &[PathBuf]) -> Result<Self, Problem> {
        let folder = shared.out.clone().or_else(|| (!shared.json).then(|| Path::new("reports").join(default_folder)));
        if let Some(folder) = &folder {
            report::check_destination(folder).map_err(|error| Problem::new(unwritable(folder, error).cause))?;
        }
        let trace = shared.trace.as_ref().and_then(|trace| trace.canonicalize().ok());
        if trace.is_some() && inputs.iter().any(|input| input.canonicalize().ok() == trace) {
            return Err(Problem::new("--trace names the scenario file, and would overwrite it"));
        }
        let detail = if shared.verbose { report::Detail::All } else { report::Detail::OneScreen };
        Ok(Self { json: shared.json, detail, folder, trace: shared.trace.clone() })
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    pub fn open_trace(&self, scenario: &Scenario) -> Result<Option<TraceWriter>, Problem> {
        let Some(path) = &self.trace else { return Ok(None) };
        if !TraceWriter::may_replace(path) {
            let problem = Problem::new(format!("--trace would write over {}, which is not a trace", path.display()));
            return Err(problem.help("name a file of its own, as in --trace trace.jsonl"));
        }
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        let file = folder
            .and_then(|()| std::fs::File::create(path))
            .map_err(|error| Problem::new(unwritable(path, error).cause))?;
        Ok(Some(TraceWriter::new(Box::new(file), scenario)))
    }

    pub fn deliver(&self, study: &Study) -> Result<Passed, Failure> {
        print(&if self.json { report::json(study) } else { report::terminal(study, self.detail) })?;
        if let Some(folder) = &self.folder {
            report::write(study, folder).map_err(|error| unwritable(folder, error))?;
            if !self.json {
                print(&format!("\nReport: {}\n", folder.join("report.html").display()))?;
            }
        }
        Ok(study.passed())
    }
}

/// Runs `work`, which reports each share of itself that gets done. The bar shows on a terminal only, after a second.
pub fn with_progress<T>(work: impl FnOnce(&(dyn Fn(f64) + Sync)) -> T) -> T {
    with_bar("{bar:40} {percent}%, {eta} left", |progress, _| work(progress))
}

/// The same, for work that also sets the bar's message.
pub fn with_bar<T>(template: &str, work: impl FnOnce(&(dyn Fn(f64) + Sync), &ProgressBar) -> T) -> T {
    const WHOLE: u64 = 1 << 50;
    let bar =
        ProgressBar::new(WHOLE).with_style(ProgressStyle::with_template(template).expect("the template is valid"));
    let (started, done) = (std::time::Instant::now(), std::sync::atomic::AtomicU64::new(0));
    let progress = |share: f64| {
        let done = done.fetch_add((share * WHOLE as f64) as u64, std::sync::atomic::Ordering::Relaxed);
        if started.elapsed().as_secs() >= 1 {
            bar.set_position(done);
        }
    };
    let result = work(&progress, &bar);
    bar.finish_and_clear();
    result
}
