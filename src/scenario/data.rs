//! The data files that a scenario names. Each is parsed once, however many scenarios are made from the file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::tree::{Node, Value};
use super::values;
use crate::base::problem::{Problem, Source};
use crate::base::random::TimeTaken;
use crate::base::time::Time;
use crate::recorded::{self, Curve};

/// By file, column, and the option that says how to read it.
type Parsed<How, T> = Mutex<BTreeMap<(String, Option<String>, Option<How>), T>>;

#[derive(Debug, Default)]
pub struct DataFiles {
    /// Where their paths start.
    pub directory: PathBuf,
    samples: Parsed<Time, TimeTaken>,
    rates: Parsed<bool, Arc<Curve>>,
    bodies: Parsed<(), Arc<[String]>>,
}

impl DataFiles {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, ..Self::default() }
    }

    /// Reads the file that a `{ samples = ... }` table names.
    pub fn samples(&self, setting: &Node) -> Result<TimeTaken, Problem> {
        let one = |node: &Node| {
            let one = Node::new(Value::Text(format!("1{}", values::text(node)?.trim())), &node.origin);
            values::duration(&one).map_err(|_| node.problem(format!("expected a unit such as \"ms\", found {node}")))
        };
        let unit = setting.get("unit").map(one).transpose()?;
        self.once(&self.samples, setting, "samples", unit, |file, column, unit| {
            Ok(TimeTaken::Samples(recorded::samples(file, column, unit)?.into()))
        })
    }

    /// Reads the file that a `{ trace = ... }` table names.
    pub fn rates(&self, setting: &Node) -> Result<Arc<Curve>, Problem> {
        let counter = setting.get("counter").map(values::flag).transpose()?;
        self.once(&self.rates, setting, "trace", counter, |file, column, counter| {
            recorded::rates(file, column, counter).map(Arc::new)
        })
    }

    /// Reads the file that a `{ file = ... }` table names. Empty lines are left out.
    pub fn bodies(&self, setting: &Node) -> Result<Arc<[String]>, Problem> {
        self.once(&self.bodies, setting, "file", None, |file, _, _| {
            let source = Source::read(file)?;
            let bodies = Vec::from_iter(source.text.lines().filter(|line| !line.trim().is_empty()).map(String::from));
            match bodies.is_empty() {
                true => Err(Problem::new(format!("{} is empty", file.display())).help("put one body on each line")),
                false => Ok(bodies.into()),
            }
        })
    }

    fn once<How: Copy + Ord, T: Clone>(
        &self,
        parsed: &Parsed<How, T>,
        setting: &Node,
        file_key: &str,
        how: Option<How>,
        parse: impl FnOnce(&std::path::Path, Option<&str>, Option<How>) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let option = |key| setting.get(key).map(values::text).transpose();
        let key = (option(file_key)?.unwrap_or_default(), option("column")?, how);
        let mut parsed = parsed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = parsed.get(&key) {
            return Ok(known.clone());
        }
        let locate = |problem: Problem| Problem { origin: problem.origin.or(Some(setting.origin.clone())), ..problem };
        let value = parse(&self.directory.join(&key.0), key.1.as_deref(), how).map_err(locate)?;
        Ok(parsed.entry(key).or_insert(value).clone())
    }
}
