//! What the page can ask for. `web/server.js` has the shapes of the answers.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::document::Document;
use super::events;
use super::page::{Page, lock};
use crate::base::problem::Problem;
use crate::base::random::Draw;
use crate::base::time::seconds;
use crate::report::{self, workbench};
use crate::results::{Assignment, Inquiry, Outcome, Study};
use crate::scenario::{BASE, Override, ScenarioFile, examples};
use crate::study::{Fixing, Trial};

/// The page that has been quiet for longest is forgotten beyond this many.
const PAGES_MAX: usize = 16;
const CHANGES_MAX: usize = 1000;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct Request {
    page: u32,
    serial: u64,
    /// The built-in scenario, if the server has no file.
    example: String,
    variant: Option<String>,
    /// Each is a path and a value, as for `--set`.
    changes: Vec<(String, String)>,
    /// The table whose controls are wanted.
    part: String,
    zoom: Option<(f64, f64)>,
    /// For saving: the new variant's name, and the version of the file that the page shows.
    name: String,
    version: String,
}

pub struct Workbench {
    file: Option<PathBuf>,
    pages: Mutex<IndexMap<u32, Arc<Mutex<Page>>>>,
    /// Held while saving, so that two pages cannot add the same name.
    saving: Mutex<()>,
    /// Those that the scenario has named so far.
    data_files: Mutex<BTreeSet<PathBuf>>,
}

impl Request {
    fn variant(&self) -> &str {
        self.variant.as_deref().unwrap_or(BASE)
    }

    fn assignments(&self) -> Vec<Assignment> {
        self.changes.iter().map(|(path, value)| Assignment { path: path.clone(), value: value.clone() }).collect()
    }

    fn overrides(&self) -> Result<Vec<Override>, Problem> {
        if self.changes.len() > CHANGES_MAX {
            return Err(Problem::new(format!("the limit is {CHANGES_MAX} changes")));
        }
        self.assignments().iter().map(|change| Override::parse("--set", &change.to_string())).collect()
    }

    fn command(&self, document: &Document) -> String {
        let variant = crate::base::text::printable(self.variant());
        let variant = shlex::try_quote(&variant).expect("printable text has no NUL");
        format!("{} --variant {variant} {}", document.command(), report::set_options(&self.assignments()))
            .trim_end()
            .into()
    }
}

impl Workbench {
    pub fn new(file: Option<PathBuf>) -> Self {
        Self { file, pages: Mutex::default(), saving: Mutex::default(), data_files: Mutex::default() }
    }

    pub fn answer(&self, action: &str, request: &Request) -> Value {
        let page = &self.page(request.page);
        let answer = match action {
            "examples" => Ok(self.examples()),
            "status" => {
                let progress = lock(page).job.progress();
                Ok(
                    json!({ "version": self.document(request).map(|it| self.version(&it)).unwrap_or_default(), "progress": progress }),
                )
            }
            "open" => self.open(request),
            "run" => self.run(request, page),
            "view" => view(request, page),
            "pin" => {
                let last = lock(page).last.clone();
                lock(page).baseline = last;
                view(request, page)
            }
            "cancel" => {
                lock(page).start(request.serial);
                Ok(json!({ "cancelled": true }))
            }
            "fix" => self.fix(request, page),
            "save" => self.save(request),
            "report" => last(page).map(|study| json!({ "text": report::page(&study) })),
            _ => Err(Problem::new("the workbench has no such action")),
        };
        answer.unwrap_or_else(|problem| json!({ "problem": self.describe(&problem) }))
    }

    fn page(&self, id: u32) -> Arc<Mutex<Page>> {
        let mut pages = lock(&self.pages);
        let page = pages.shift_remove(&id).unwrap_or_default();
        if pages.len() == PAGES_MAX
            && let Some((_, oldest)) = pages.shift_remove_index(0)
        {
            lock(&oldest).job.cancel.store(true, Relaxed);
        }
        pages.entry(id).or_insert(page).clone()
    }

    fn document(&self, request: &Request) -> Result<Document, Problem> {
        Document::read(self.file.as_deref(), &request.example)
    }

    /// It changes when the text does, or a data file that a page has read.
    fn version(&self, document: &Document) -> String {
        let stamp = |path: &PathBuf| path.metadata().ok().map(|it| (it.len(), it.modified().ok()));
        let stamps = format!("{:?}", Vec::from_iter(lock(&self.data_files).iter().map(stamp)));
        format!("{:016x}", Draw::named(0, &[&document.source.text, &stamps]).0)
    }

    /// With its line, if that is in the scenario's file.
    fn describe(&self, problem: &Problem) -> Value {
        let is_in_file = |name: &str| {
            self.file.as_ref().map_or(examples::find(name).is_ok(), |file| file.display().to_string() == name)
        };
        let line = problem.origin.as_ref().filter(|origin| is_in_file(&origin.source.name)).map(|origin| origin.line());
        json!({ "text": problem.to_string(), "line": line })
    }

    fn examples(&self) -> Value {
        let offered = examples::ALL.iter().filter(|_| self.file.is_none());
        json!({ "examples": Vec::from_iter(offered.map(|it| json!({ "name": it.name, "symptom": it.symptom }))) })
    }

    /// All that is known without a run. After a problem it has as much as could be read.
    fn open(&self, request: &Request) -> Result<Value, Problem> {
        let document = self.document(request)?;
        let mut answer = json!({
            "title": document.source.name, "text": document.source.text, "command": request.command(&document),
        });
        let mut read = || {
            let (file, overrides) = (document.parse()?, request.overrides()?);
            answer["variants"] = json!(file.variants());
            let (parts, controls) = file.controls(request.variant(), &overrides, &request.part)?;
            (answer["parts"], answer["controls"]) = (json!(parts), json!(controls));
            let scenario = file.scenario(request.variant(), &overrides);
            lock(&self.data_files).extend(file.data_digests().keys().map(|name| file.directory().join(name)));
            let scenario = Trial::new(BASE, scenario?)?.scenario;
            answer["title"] = json!(title(&file, &scenario.name));
            answer["timeline"] = json!({ "duration": seconds(scenario.duration), "events": events::existing(&scenario), "offered": events::offered(&scenario) });
            Ok(())
        };
        if let Err(problem) = read() {
            answer["problem"] = self.describe(&problem);
        }
        answer["version"] = json!(self.version(&document));
        Ok(answer)
    }

    fn run(&self, request: &Request, page: &Mutex<Page>) -> Result<Value, Problem> {
        let job = lock(page).start(request.serial);
        let document = self.document(request)?;
        let file = document.parse()?;
        let trial = Trial::new(request.variant(), file.scenario(request.variant(), &request.overrides()?)?)?;
        let Some(outcome) = job.run(|progress| Ok(trial.run_watched(None, progress, Some(&job.cancel))?))? else {
            return Ok(json!({ "cancelled": true }));
        };
        let study = Arc::new(study(&file, request.command(&document), vec![outcome], Inquiry::Run));
        {
            let mut page = lock(page);
            if !Arc::ptr_eq(&page.job, &job) {
                return Ok(json!({ "cancelled": true }));
            }
            page.baseline.get_or_insert(study.clone());
            page.last = Some(study);
        }
        view(request, page)
    }

    fn fix(&self, request: &Request, page: &Mutex<Page>) -> Result<Value, Problem> {
        let job = lock(page).start(request.serial);
        let (file, overrides) = (self.document(request)?.parse()?, request.overrides()?);
        let mut fixing = Fixing::new(&file, request.variant(), &overrides, &[])?;
        fixing.cancel = Some(&job.cancel);
        Ok(job.run(|progress| fixing.solve(progress))?.map_or(json!({ "cancelled": true }), |(fix, outcomes)| {
            workbench::remedies(&study(&file, String::new(), outcomes, Inquiry::Fix(fix.clone())), &fix)
        }))
    }

    fn save(&self, request: &Request) -> Result<Value, Problem> {
        let (_turn, document, name) = (lock(&self.saving), self.document(request)?, request.name.trim());
        if self.version(&document) != request.version {
            let problem = Problem::new("nothing was saved, because the file has changed on disk");
            return Err(problem.help("the page now shows the new file with your changes; check it, and save again"));
        }
        let file = document.parse()?;
        if name.is_empty() || file.variants().iter().any(|taken| taken == name) {
            return Err(Problem::new("the variant needs a name that the file does not have yet"));
        }
        let table = file.as_variant(name, request.variant(), &request.overrides()?)?;
        Ok(json!({ "text": document.add_variant(name, &table)? }))
    }
}

fn title(file: &ScenarioFile, name: &str) -> String {
    if name.is_empty() { file.stem.clone() } else { name.into() }
}

fn study(file: &ScenarioFile, command: String, variants: Vec<Outcome>, inquiry: Inquiry) -> Study {
    Study { title: title(file, &variants[0].scenario.name), command, variants, inquiry, comparisons: Vec::new() }
}

fn last(page: &Mutex<Page>) -> Result<Arc<Study>, Problem> {
    lock(page).last.clone().ok_or_else(|| Problem::new("no run has finished yet"))
}

fn view(request: &Request, page: &Mutex<Page>) -> Result<Value, Problem> {
    let study = last(page)?;
    let baseline = lock(page).beside().cloned();
    Ok(workbench::view(&study, baseline.as_ref(), request.zoom))
}
