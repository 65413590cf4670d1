//! The fitted scenario's file. People go on to edit it, so it is replaced only while it is as it was written.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::base::random::Draw;

fn path_of(dir: &Path, variant: usize) -> PathBuf {
    dir.join(if variant == 0 { "fitted.toml".into() } else { format!("fitted-{}.toml", variant + 1) })
}

fn heading(body: &str) -> String {
    format!("# Written by `queuelab fit`, with checksum {:016x}.", Draw::named(0, &[body]).0)
}

/// Fails if the fitted scenario of the `variant`-th variant would replace someone's work.
pub fn check_fitted(dir: &Path, variant: usize) -> io::Result<()> {
    let path = path_of(dir, variant);
    match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(text) if text.split_once('\n').is_some_and(|(first, body)| first == heading(body)) => Ok(()),
        _ => Err(io::Error::other(format!(
            "{} is not as queuelab left it; move it, or choose another directory",
            path.display()
        ))),
    }
}

pub fn write_fitted(dir: &Path, variant: usize, scenario: &str) -> io::Result<PathBuf> {
    check_fitted(dir, variant)?;
    let aside = tempfile::TempDir::with_prefix_in(".queuelab-", dir)?;
    let (draft, path) = (aside.path().join("draft"), path_of(dir, variant));
    write!(std::fs::File::create_new(&draft)?, "{}\n{scenario}", heading(scenario))?;
    std::fs::rename(draft, &path).map(|()| path)
}
