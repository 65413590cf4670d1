//! The scenario's text, as it is on disk at this moment or as it is built in.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::problem::{Problem, Source};

use crate::brokers;
use crate::scenario::{ScenarioFile, examples};

pub struct Document {
    pub source: Arc<Source>,
    /// `None` for a built-in scenario.
    pub path: Option<PathBuf>,
}

impl Document {
    pub fn read(file: Option<&Path>, example: &str) -> Result<Self, Problem> {
        let source = match file {
            Some(file) => Source::read(file)?,
            None => examples::find(example).map(|example| Source::new(example.name, example.text))?,
        };
        Ok(Self { source, path: file.map(PathBuf::from) })
    }

    pub fn parse(&self) -> Result<ScenarioFile, Problem> {
        self.parse_text(&self.source)
    }

    fn parse_text(&self, source: &Arc<Source>) -> Result<ScenarioFile, Problem> {
        ScenarioFile::confined(brokers::dialects(), source, self.path.as_deref().and_then(Path::parent))
    }

    /// The start of the command that runs it.
    pub fn command(&self) -> String {
        match self.path {
            Some(_) => format!("queuelab run {}", shlex::try_quote(&self.source.name).expect("a path holds no NUL")),
            None => format!("queuelab example {} | queuelab run -", self.source.name),
        }
    }

    /// Adds the table of the variant `name` at the end, and returns the whole text. Appending cannot overwrite anything.
    pub fn add_variant(&self, name: &str, table: &str) -> Result<String, Problem> {
        let text = &self.source.text;
        let addition = format!("{}\n{table}", if text.ends_with('\n') { "" } else { "\n" });
        let addition = if text.contains("\r\n") { addition.replace('\n', "\r\n") } else { addition };
        let whole = Source::new(&self.source.name, format!("{text}{addition}"));
        let file = self.parse_text(&whole).map_err(|_| {
            Problem::new("nothing was saved, because a table cannot be added to this file's `variant`").help(format!(
                "write each variant as a [variant.NAME] table, and save again, or add this by hand:\n{table}"
            ))
        })?;
        file.scenario(name, &[]).map_err(|problem| {
            Problem::new(format!("nothing was saved, because the new variant would not work: {}", problem.message))
        })?;
        let Some(path) = &self.path else { return Ok(whole.text.clone()) };
        let unwritable = |error| Problem::new(format!("cannot write {}: {error}", path.display()));
        let (mut file, mut bytes) =
            (std::fs::File::options().read(true).append(true).open(path).map_err(unwritable)?, Vec::new());
        file.read_to_end(&mut bytes).map_err(unwritable)?;
        if bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes) != text.as_bytes() {
            let problem =
                Problem::new("nothing was saved, because the file has just changed, or is not plain TOML in UTF-8");
            return Err(problem.help("try again, or copy the changes into the file by hand"));
        }
        file.write_all(addition.as_bytes()).map_err(unwritable)?;
        Ok(whole.text.clone())
    }
}
