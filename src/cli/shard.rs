//! The files of `--shard`, and the `merge` command.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use queuelab::base::failure::Failure;
use queuelab::base::problem::Problem;
use queuelab::scenario::Shard;
use queuelab::study::shard::{Part, SIGNATURE};

use super::Passed;
use super::args::Shared;
use super::outputs::{Outputs, print, unwritable};

const FILE: &str = "part.bin";

#[derive(clap::Args)]
pub struct Options {
    /// The folder of each part
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Write the report here [default: reports/merged]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print results.json, and write no files unless --out is given
    #[arg(long)]
    json: bool,
}

/// Where a part will be saved, checked before any time is spent on it.
pub struct PartFile {
    folder: PathBuf,
    draft: tempfile::NamedTempFile,
}

impl PartFile {
    pub fn new(shared: &Shared, stem: &str, shard: Shard) -> Result<Self, Problem> {
        let folder =
            shared.out.clone().unwrap_or_else(|| Path::new("reports").join(format!("{stem}-part-{}", shard.index)));
        let path = folder.join(FILE);
        if std::fs::read(&path).is_ok_and(|old| !old.starts_with(SIGNATURE.as_bytes())) {
            return Err(Problem::new(format!(
                "{} was not written by queuelab; move it, or choose another directory",
                path.display()
            )));
        }
        // Made as any new file is, so that another user on a shared disk can merge it.
        let make = |path: &Path| std::fs::File::create_new(path);
        let draft = std::fs::create_dir_all(&folder)
            .and_then(|()| tempfile::Builder::new().prefix(".queuelab-").make_in(&folder, make));
        Ok(Self { draft: draft.map_err(|error| Problem::new(unwritable(&folder, error).cause))?, folder })
    }

    /// A part judges nothing, so that a scheduler runs it again only if it did not finish.
    pub fn save(mut self, part: &Part, summary: &str) -> Result<Passed, Failure> {
        let path = self.folder.join(FILE);
        let saved = self.draft.write_all(&part.to_bytes()).and_then(|()| Ok(self.draft.persist(&path)?));
        saved.map_err(|error| unwritable(&path, error))?;
        print(&format!(
            "Part {}: {summary}. Join all parts with `queuelab merge`.\nSaved in {}\n",
            part.shard,
            self.folder.display()
        ))?;
        Ok(true)
    }
}

pub fn merge(Options { folders, out, json }: Options) -> Result<Passed, Failure> {
    let read = |folder: &PathBuf| {
        let (name, path) = (folder.display().to_string(), folder.join(FILE));
        let bytes = std::fs::read(&path).map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Problem::new(format!("{name} holds no part"))
                .help("name the --out folders of commands that ran to their end with --shard"),
            _ => Problem::new(format!("cannot read {}: {error}", path.display())),
        })?;
        Ok((name, Part::from_bytes(&path.display().to_string(), &bytes)?))
    };
    let parts = folders.iter().map(read).collect::<Result<_, Problem>>()?;
    let outputs = Outputs::new(&Shared { out, json, ..Shared::default() }, "merged", &[])?;
    outputs.deliver(&queuelab::study::shard::merge(parts)?)
}
