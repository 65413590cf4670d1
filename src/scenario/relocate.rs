//! Keeps a scenario's data files within reach when it is saved in another folder.

use std::io;
use std::path::{Path, PathBuf};

use toml_edit::visit_mut::{VisitMut, visit_table_like_kv_mut};
use toml_edit::{DocumentMut, Item, KeyMut};

use super::data::DataFiles;
use crate::base::random::Draw;

/// Copies recordings into `folder`, so that the folder can be moved. Message bodies may be private, and stay where they are.
pub fn relocate(document: &mut DocumentMut, data: &DataFiles, folder: &Path) -> io::Result<()> {
    let mut visitor = Relocate { data, folder, outcome: Ok(()) };
    visitor.visit_document_mut(document);
    visitor.outcome
}

struct Relocate<'a> {
    data: &'a DataFiles,
    folder: &'a Path,
    outcome: io::Result<()>,
}

impl VisitMut for Relocate<'_> {
    fn visit_table_like_kv_mut(&mut self, key: KeyMut<'_>, item: &mut Item) {
        let moved = match (&*key.get().to_lowercase(), item.as_str()) {
            ("trace" | "samples", Some(name)) => self.copy(name),
            ("file", Some(name)) => {
                relative(&self.data.directory.join(name), self.folder).map(|path| path.to_string_lossy().into())
            }
            _ => None,
        };
        match moved {
            Some(path) => *item = toml_edit::value(path),
            None => visit_table_like_kv_mut(self, key, item),
        }
    }
}

impl Relocate<'_> {
    /// The copy is named after its contents, so it never replaces a file that differs.
    fn copy(&mut self, name: &str) -> Option<String> {
        let text = &self.data.source(name).ok()?.text;
        let is_safe = |c: &char| c.is_ascii_alphanumeric() || "._-".contains(*c);
        let own = Path::new(name).file_name().unwrap_or_default().to_string_lossy();
        let digest = format!("{:012x}-", Draw::named(0, &[text]).0 >> 16);
        let copy = format!(
            "data/{digest}{}",
            String::from_iter(own.trim_start_matches(&digest).chars().filter(is_safe).take(60))
        );
        let path = self.folder.join(&copy);
        if self.outcome.is_ok() && !path.exists() {
            self.outcome = std::fs::create_dir_all(self.folder.join("data")).and_then(|()| std::fs::write(path, text));
        }
        Some(copy)
    }
}

/// The way from `folder` to `file`, if both exist.
pub fn relative(file: &Path, folder: &Path) -> Option<PathBuf> {
    let (file, folder) = (file.canonicalize().ok()?, Path::new(".").join(folder).canonicalize().ok()?);
    let shared = file.iter().zip(&folder).take_while(|(a, b)| a == b).count();
    Some(folder.iter().skip(shared).map(|_| "..".as_ref()).chain(file.iter().skip(shared)).collect())
}
