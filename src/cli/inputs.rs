//! Turns the shared options into scenarios.

use queuelab::base::problem::Problem;
use queuelab::brokers;
use queuelab::scenario::{BASE, Override, ScenarioFile};

use super::args::Shared;

impl Shared {
    pub fn overrides(&self) -> Result<Vec<Override>, Problem> {
        let seed = self.seed.map(|seed| Override::parse("--seed", &format!("seed={seed}")));
        let runs = self.runs.map(|runs| Override::parse("--runs", &format!("runs={runs}")));
        self.set.iter().map(|text| Override::parse("--set", text)).chain(seed).chain(runs).collect()
    }

    /// The variants that `--variant` names. Without it, all of them if `all_by_default`, and otherwise the base.
    pub fn variants(&self, file: &ScenarioFile, all_by_default: bool) -> Vec<String> {
        let all = file.variants();
        let wants_all = self.variant.iter().any(|name| name == "all" && !all.contains(name));
        match self.variant.is_empty() {
            _ if wants_all => all,
            true if all_by_default => all,
            true => vec![BASE.into()],
            false => indexmap::IndexSet::<String>::from_iter(self.variant.iter().cloned()).into_iter().collect(),
        }
    }

    pub fn start_threads(&self) -> Result<(), Problem> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = self.jobs.map_or(cores, |jobs| cores.min(jobs.get()));
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build_global();
        pool.map_err(|error| Problem::new(format!("cannot start {threads} threads: {error}")))
    }
}

/// The command as typed, without the options that do not change its results, and without the broker's URL.
/// For a part, that is the command for the whole.
pub fn command_line() -> String {
    let mut words = vec!["queuelab".to_string()];
    let mut arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    while let Some(argument) = arguments.next() {
        match argument.split_once('=').map_or((&*argument, false), |(option, _)| (option, true)) {
            ("--json" | "--verbose" | "-v", _)
            | ("--out" | "--jobs" | "--trace" | "--url" | "--shard" | "--start-at", true) => {}
            ("--out" | "--jobs" | "--trace" | "--url" | "--shard" | "--start-at", false) => drop(arguments.next()),
            _ => words.push(argument),
        }
    }
    shlex::try_join(words.iter().map(String::as_str)).expect("arguments hold no NUL")
}

/// Looks for a broker's URL anywhere but after `live ... --url`, where an error message would echo its password.
pub fn stray_url() -> Option<Problem> {
    let arguments: Vec<String> =
        std::env::args_os().map(|argument| argument.to_string_lossy().to_lowercase()).collect();
    let is_stray = |pair: &[String]| {
        let in_place = arguments[1] == "live" && (pair[0] == "--url" || pair[1].starts_with("--url="));
        !in_place && brokers::url_schemes().any(|scheme| pair[1].contains(scheme))
    };
    let problem = Problem::new("a broker's URL goes after --url").help("write queuelab live SCENARIO --url URL");
    arguments.windows(2).any(is_stray).then_some(problem)
}
