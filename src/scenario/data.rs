//! The data files that a scenario names. Each is parsed once, however many scenarios are made from the file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::tree::{Node, Value};
use super::values;
use crate::base::problem::{Problem, Source};
use crate::base::random::{Draw, TimeTaken};
use crate::base::time::Time;
use crate::recorded::{self, Choice, Curve, Noted, Recording};

/// By file, column, and the options that say how to read it.
type Parsed<How, T> = Mutex<BTreeMap<(String, Option<String>, How), T>>;

type CounterAndWindow = (Option<bool>, Option<Time>);

/// Which files a scenario may name.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Reach {
    #[default]
    Anywhere,
    OwnFolder,
    Nowhere,
}

#[derive(Debug, Default)]
pub struct DataFiles {
    /// Where their paths start.
    pub directory: PathBuf,
    reach: Reach,
    sources: Mutex<BTreeMap<String, Arc<Source>>>,
    samples: Parsed<Option<Time>, Noted<TimeTaken>>,
    recordings: Parsed<Option<String>, Arc<Recording>>,
    rates: Parsed<CounterAndWindow, Noted<Arc<Curve>>>,
    bodies: Parsed<(), Arc<[String]>>,
}

impl DataFiles {
    pub fn new(directory: PathBuf, reach: Reach) -> Self {
        Self { directory, reach, ..Self::default() }
    }

    /// The text is kept, because a pipe can be read only once.
    pub fn source(&self, name: &str) -> Result<Arc<Source>, Problem> {
        let mut sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = sources.get(name) {
            return Ok(known.clone());
        }
        if !self.may_read(name) {
            let problem = Problem::new(format!("`{name}` is not a file in the scenario's folder"));
            return Err(problem.help("the workbench reads no other files; copy it there"));
        }
        let source = Source::read(&if name == "-" { name.into() } else { self.directory.join(name) })?;
        Ok(sources.entry(name.into()).or_insert(source).clone())
    }

    pub fn digests(&self) -> BTreeMap<String, u64> {
        let digest = |source: &Source| Draw::named(0, &Vec::from_iter(source.text.lines())).0;
        let sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        sources.iter().map(|(name, source)| (name.clone(), digest(source))).collect()
    }

    /// Links are followed first, so that none leads outside.
    fn may_read(&self, name: &str) -> bool {
        let real = |name: &str| std::path::Path::new(".").join(&self.directory).join(name).canonicalize().ok();
        let is_inside =
            || real(name).zip(real(".")).is_some_and(|(file, folder)| file.starts_with(folder) && file.is_file());
        self.reach == Reach::Anywhere || self.reach == Reach::OwnFolder && name != "-" && is_inside()
    }

    /// Reads the file that a `{ samples = ... }` table names.
    pub fn samples(&self, setting: &Node) -> Result<Noted<TimeTaken>, Problem> {
        let one = |node: &Node| {
            let one = Node::new(Value::Text(format!("1{}", values::text(node)?.trim())), &node.origin);
            values::duration(&one).map_err(|_| node.problem(format!("expected a unit such as \"ms\", found {node}")))
        };
        let unit = setting.get("unit").map(one).transpose()?;
        self.once(&self.samples, setting, "samples", unit, |source, column| {
            let Noted { value, notes } = recorded::samples(source, column, unit)?;
            Ok(Noted { value: TimeTaken::Samples(value.into()), notes })
        })
    }

    /// Reads the file that a `{ trace = ... }` table names. If it holds several series, it takes the one for `result`.
    pub fn recording(&self, setting: &Node, result: Option<&str>) -> Result<Arc<Recording>, Problem> {
        let how = match result {
            Some(path) => format!("choose one with --column {path}=NAME, or with `column` in [observed]"),
            None => "choose one with column = \"...\" beside `trace`".into(),
        };
        self.once(&self.recordings, setting, "trace", result.map(String::from), |source, column| {
            Recording::read(source, &Choice { column, preferred: result, how: &how }).map(Arc::new)
        })
    }

    /// The same, as a producer's rates.
    pub fn rates(
        &self,
        setting: &Node,
        counter: Option<bool>,
        window: Option<Time>,
    ) -> Result<Noted<Arc<Curve>>, Problem> {
        self.once(&self.rates, setting, "trace", (counter, window), |_, _| {
            let Noted { value, notes } = self.recording(setting, None)?.rates(counter, window)?;
            Ok(Noted { value: Arc::new(value), notes })
        })
    }

    /// Reads the file that a `{ file = ... }` table names. Empty lines are left out.
    pub fn bodies(&self, setting: &Node) -> Result<Arc<[String]>, Problem> {
        self.once(&self.bodies, setting, "file", (), |source, _| {
            let bodies = Vec::from_iter(source.text.lines().filter(|line| !line.trim().is_empty()).map(String::from));
            match bodies.is_empty() {
                true => Err(Problem::new(format!("{} is empty", source.name)).help("put one body on each line")),
                false => Ok(bodies.into()),
            }
        })
    }

    fn once<How: Ord, T: Clone>(
        &self,
        parsed: &Parsed<How, T>,
        setting: &Node,
        file_key: &str,
        how: How,
        parse: impl FnOnce(&Arc<Source>, Option<&str>) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let option = |key| setting.get(key).map(values::text).transpose();
        let key = (option(file_key)?.unwrap_or_default(), option("column")?, how);
        let mut parsed = parsed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = parsed.get(&key) {
            return Ok(known.clone());
        }
        let locate = |problem: Problem| Problem { origin: problem.origin.or(Some(setting.origin.clone())), ..problem };
        let value = self.source(&key.0).and_then(|source| parse(&source, key.1.as_deref())).map_err(locate)?;
        Ok(parsed.entry(key).or_insert(value).clone())
    }
}
