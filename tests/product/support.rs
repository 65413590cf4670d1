use std::path::{Path, PathBuf};

use assert_cmd::Command;
use queuelab::base::problem::{Problem, Source};
use queuelab::recorded::{Choice, Curve, Quantity, Recording};
use serde_json::Value;

/// A small healthy scenario. Keys appended to it land in the consumer's table.
pub const SMALL: &str = r#"duration = "10s"
[queue.jobs]
[producer.app]
to = "jobs"
rate = "10/s"
arrivals = "constant"
[consumer.worker]
from = "jobs"
prefetch = 1
processing = "10ms"
"#;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The files in a folder of the repository and the folders below it.
pub fn files_under(folder: &str) -> Vec<PathBuf> {
    let (mut pending, mut files) = (vec![repository().join(folder)], Vec::new());
    while let Some(path) = pending.pop() {
        match std::fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => files.push(path),
        }
    }
    files.sort();
    files
}

/// Those of them that have this extension.
pub fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let mut files = files_under(folder);
    files.retain(|path| path.extension().is_some_and(|found| found == extension));
    assert!(!files.is_empty(), "no .{extension} files in {folder}");
    files
}

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("status {}: {}{}", self.status, self.out, self.err))
    }

    /// The results of the first variant.
    #[track_caller]
    pub fn results(&self) -> Value {
        self.json()["variants"][0]["results"].take()
    }

    #[track_caller]
    pub fn assert_refused(&self, words: &[&str]) {
        assert_eq!(self.status, 2, "{}{}", self.out, self.err);
        for word in words {
            assert!(self.err.contains(word), "`{word}` is missing from:\n{}", self.err);
        }
    }
}

/// A scratch folder to run the binary in.
pub struct Desk(tempfile::TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn run_with_input(&self, arguments: &[&str], input: impl Into<Vec<u8>>) -> Ran {
        let mut command = Command::new(env!("CARGO_BIN_EXE_queuelab"));
        let output = command.current_dir(self.0.path()).args(arguments).write_stdin(input).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { status: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.run_with_input(arguments, "")
    }
}

/// Runs `command` on a scenario given on standard input, with `--json`.
pub fn on_text(command: &str, scenario: impl Into<Vec<u8>>, options: &[&str]) -> Ran {
    Desk::new().run_with_input(&[&[command, "-", "--json"], options].concat(), scenario)
}

pub fn run_text(scenario: impl Into<Vec<u8>>, options: &[&str]) -> Ran {
    on_text("run", scenario, options)
}

/// A file's curve, as `fit` reads it.
pub fn observed(file: &Path, result: &str, column: Option<&str>, counter: bool) -> Result<Curve, Problem> {
    let recording =
        Recording::read(&Source::read(file)?, &Choice { column, preferred: Some(result), how: "choose one" })?;
    let curve = if counter { recording.observed_counter()? } else { recording.levels(Quantity::PerSecond)? };
    Ok(curve.value)
}

/// The path of a file in `tests/inputs`, which holds files as real tools write them.
pub fn input(name: &str) -> String {
    repository().join("tests/inputs").join(name).to_str().unwrap().into()
}

/// Imports files of these names and contents. An argument with no contents is an option.
pub fn import_files(files: &[(&str, &str)]) -> Ran {
    let desk = Desk::new();
    files.iter().filter(|file| !file.1.is_empty()).for_each(|(name, text)| _ = desk.write(name, text));
    desk.run(&Vec::from_iter(["import"].into_iter().chain(files.iter().map(|file| file.0))))
}

/// What `import` printed, once it has been seen to run.
#[track_caller]
pub fn imported(ran: &Ran) -> Value {
    assert_eq!(ran.status, 0, "{}", ran.err);
    let run = run_text(ran.out.as_str(), &[]);
    assert_eq!(run.status, 0, "{}{}", run.err, ran.out);
    toml::from_str(&ran.out).unwrap()
}
