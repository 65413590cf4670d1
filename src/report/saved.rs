//! The scenario files that `fit`, `fix` and `live` write. People go on to edit them, so one is replaced only while it is as it
//! was written.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::base::random::Draw;

pub struct SavedScenario {
    path: PathBuf,
    command: &'static str,
}

impl SavedScenario {
    /// The fit of the `variant`-th variant.
    pub fn fitted(dir: &Path, variant: usize) -> Self {
        let name = if variant == 0 { "fitted.toml".into() } else { format!("fitted-{}.toml", variant + 1) };
        Self { path: dir.join(name), command: "fit" }
    }

    /// The model that `live --max` fits.
    pub fn measured(dir: &Path) -> Self {
        Self { path: dir.join("fitted.toml"), command: "live" }
    }

    pub fn fixed(dir: &Path) -> Self {
        Self { path: dir.join("fixed.toml"), command: "fix" }
    }

    fn heading(&self, body: &str) -> String {
        format!("# Written by `queuelab {}`, with checksum {:016x}.", self.command, Draw::named(0, &[body]).0)
    }

    /// Fails if to write it would replace someone's work.
    pub fn check(&self) -> io::Result<()> {
        match std::fs::read_to_string(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Ok(text) if text.split_once('\n').is_some_and(|(first, body)| first == self.heading(body)) => Ok(()),
            _ => Err(io::Error::other(format!(
                "{} is not as queuelab left it; move it, or choose another directory",
                self.path.display()
            ))),
        }
    }

    pub fn write(self, scenario: &str) -> io::Result<PathBuf> {
        self.check()?;
        let aside = tempfile::TempDir::with_prefix_in(".queuelab-", self.path.parent().expect("it is in a folder"))?;
        let draft = aside.path().join("draft");
        write!(std::fs::File::create_new(&draft)?, "{}\n{scenario}", self.heading(scenario))?;
        std::fs::rename(draft, &self.path).map(|()| self.path)
    }

    /// Removes an earlier one, which would pass for the answer of the new report.
    pub fn remove(self) -> io::Result<()> {
        self.check()?;
        if self.path.exists() { std::fs::remove_file(self.path) } else { Ok(()) }
    }
}
