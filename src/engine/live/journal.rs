//! A note of what a run is about to declare, so that it can be removed even after a `kill -9`.
//!
//! Removing by pattern could hit another run's queues or topics. A run holds a lock on its note,
//! which the system releases when the process ends in any way.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Note<Names> {
    broker: String,
    names: Names,
}

pub struct Journal<Names> {
    path: PathBuf,
    _lock: File,
    /// The address at which the run reached it.
    pub broker: String,
    pub names: Names,
}

fn folder() -> io::Result<PathBuf> {
    let base =
        dirs::state_dir().or_else(dirs::data_local_dir).ok_or_else(|| io::Error::other("there is no home folder"))?;
    let folder = base.join("queuelab").join("live");
    fs::create_dir_all(&folder).map(|()| folder)
}

impl<Names: Serialize + DeserializeOwned> Journal<Names> {
    /// `names` makes the names from an id that no other run has.
    pub fn begin(broker: &str, names: impl FnOnce(&str) -> Names) -> io::Result<Self> {
        let (file, path) =
            tempfile::Builder::new().prefix("").rand_bytes(12).suffix(".json").tempfile_in(folder()?)?.keep()?;
        file.lock()?;
        let note =
            Note { broker: broker.into(), names: names(&path.file_stem().unwrap_or_default().to_string_lossy()) };
        io::Write::write_all(&mut &file, &serde_json::to_vec(&note)?)?;
        file.sync_all()?;
        Ok(Self { path, _lock: file, broker: note.broker, names: note.names })
    }

    /// The notes of runs that have ended without cleaning up, against any broker of this kind.
    pub fn abandoned() -> io::Result<Vec<Self>> {
        let mut journals = Vec::new();
        for entry in fs::read_dir(folder()?)? {
            let path = entry?.path();
            if let Ok(file) = File::open(&path)
                && file.try_lock().is_ok()
                && let Ok(note) = serde_json::from_reader::<_, Note<Names>>(io::BufReader::new(&file))
            {
                journals.push(Self { path, _lock: file, broker: note.broker, names: note.names });
            }
        }
        Ok(journals)
    }

    pub fn finish(self) -> io::Result<()> {
        fs::remove_file(self.path)
    }
}
