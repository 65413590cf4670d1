//! A sweep or a live run that is split over several processes, and the joining of their parts.

mod live;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::live::{LivePart, run_live_part};
use super::{Trial, grid};
use crate::base::problem::Problem;
use crate::base::random::Draw;
use crate::results::{Check, Inquiry, Measured, Outcome, Study};
use crate::scenario::{Override, ScenarioFile, Shard, StoredFile};

/// A part is read only by the version that wrote it, because another may simulate differently.
pub const SIGNATURE: &str = "queuelab part, version ";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// All that it takes to make the trials again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    file: StoredFile,
    variants: Vec<String>,
    /// Each is a path and a value.
    overrides: Vec<(String, String)>,
    varied: Vec<(String, String)>,
    /// A digest of each data file, by its name.
    data: BTreeMap<String, u64>,
    /// The command without `--shard`.
    command: String,
}

#[derive(Serialize, Deserialize)]
pub struct Part {
    pub shard: Shard,
    pub recipe: Recipe,
    pub work: Work,
}

#[derive(Serialize, Deserialize)]
pub enum Work {
    /// The shard's points in order, each with its figures, its runs and its checks.
    Sweep(Vec<(Measured, Vec<Vec<f64>>, Vec<Check>)>),
    Live(Box<LivePart>),
}

fn checksum(bytes: &[u8]) -> [u8; 8] {
    bytes.iter().fold(Draw(0), |hash, &byte| hash.and(byte.into())).0.to_le_bytes()
}

impl Recipe {
    /// The trials must have been made, so that the file has read their data.
    pub fn new(
        file: &ScenarioFile,
        variants: &[String],
        [overrides, varied]: [&[Override]; 2],
        command: String,
    ) -> Self {
        let pairs = |options: &[Override]| options.iter().map(|it| (it.path.clone(), it.value.clone())).collect();
        Self {
            file: file.stored(),
            variants: variants.into(),
            overrides: pairs(overrides),
            varied: pairs(varied),
            data: file.data_digests(),
            command,
        }
    }

    /// What differs, if anything that changes the results does.
    fn difference(&self, other: &Self) -> Option<&'static str> {
        let differences = [
            ("the scenario file", !self.file.text.lines().eq(other.file.text.lines())),
            ("--variant", self.variants != other.variants),
            ("--set, --seed, --runs or the broker's version", self.overrides != other.overrides),
            ("--vary", self.varied != other.varied),
            ("a data file", self.data != other.data),
        ];
        differences.into_iter().find(|difference| difference.1).map(|difference| difference.0)
    }
}

impl Work {
    pub fn of_sweep(outcomes: Vec<Outcome>) -> Self {
        Self::Sweep(outcomes.into_iter().map(|it| (it.measured, it.per_run, it.checks)).collect())
    }
}

impl Part {
    pub fn to_bytes(&self) -> Vec<u8> {
        let body = postcard::to_extend(self, Vec::new()).expect("memory can be written");
        [format!("{SIGNATURE}{VERSION}\n").as_bytes(), &checksum(&body), &body].concat()
    }

    /// `name` says where the bytes are from.
    pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<Self, Problem> {
        let body = bytes.strip_prefix(format!("{SIGNATURE}{VERSION}\n").as_bytes()).ok_or_else(|| {
            Problem::new(format!("{name} is not a part from queuelab {VERSION}"))
                .help("merge with the version that made the parts")
        })?;
        let whole = body.split_first_chunk().filter(|(sum, body)| **sum == checksum(body));
        whole
            .and_then(|(_, body)| postcard::from_bytes(body).ok())
            .ok_or_else(|| Problem::new(format!("{name} is damaged or cut off")).help("run that part again"))
    }
}

/// The study that one process would have made. Each part comes with the name of its folder.
pub fn merge(mut parts: Vec<(String, Part)>) -> Result<Study, Problem> {
    parts.sort_by_key(|part| part.1.shard.index);
    check_complete(&parts)?;
    let recipe = parts[0].1.recipe.clone();
    let file = ScenarioFile::restore_in(crate::brokers::dialects(), &recipe.file)?;
    let options = |flag, pairs: &[(String, String)]| {
        Result::<Vec<_>, _>::from_iter(pairs.iter().map(|it| Override::parse(flag, &format!("{}={}", it.0, it.1))))
    };
    let (sweep, trials) =
        grid(&file, &recipe.variants, &options("--set", &recipe.overrides)?, &options("--vary", &recipe.varied)?)?;
    if file.data_digests().iter().any(|(name, digest)| recipe.data.get(name) != Some(digest)) {
        return Err(
            Problem::new("a data file of the scenario has changed since the parts ran").help("put the old one back")
        );
    }
    let (mut swept, mut live) = (Vec::new(), Vec::new());
    for (name, part) in parts {
        match part.work {
            Work::Sweep(points) => swept.push(points.into_iter()),
            Work::Live(run) => live.push((name, *run)),
        }
    }
    let title = Some(&trials[0].scenario.name).filter(|name| !name.is_empty()).unwrap_or(&file.stem).clone();
    let (variants, inquiry) = if live.is_empty() {
        let count = swept.len();
        let outcome = |(index, trial): (usize, Trial)| {
            let (measured, per_run, checks) = swept[index % count].next()?;
            let (name, scenario) = (trial.name.clone(), trial.scenario.clone());
            let outcome =
                Outcome { name, scenario, measured, per_run, checks, uncertainty: None, overlays: Vec::new() };
            Some(Outcome { overlays: trial.overlays(&outcome), ..outcome })
        };
        let outcomes = trials.into_iter().enumerate().map(outcome).collect::<Option<_>>();
        (
            outcomes.ok_or_else(|| Problem::new("a part lacks some of its points").help("run it again"))?,
            Inquiry::Sweep(sweep),
        )
    } else {
        let (outcome, live) = live::merge(&Trial { name: recipe.variants[0].clone(), ..trials[0].clone() }, live)?;
        (vec![outcome], Inquiry::Live(live))
    };
    Ok(Study { title, command: recipe.command, variants, inquiry, comparisons: Vec::new() })
}

/// The parts must be in order.
fn check_complete(parts: &[(String, Part)]) -> Result<(), Problem> {
    let (first_name, first) = &parts[0];
    for (name, part) in parts {
        let difference = (part.shard.count != first.shard.count)
            .then_some("the number of parts")
            .or(part.recipe.difference(&first.recipe));
        if let Some(difference) = difference {
            let problem = Problem::new(format!(
                "{name} and {first_name} are not parts of the same work: they differ in {difference}"
            ));
            return Err(problem.help("give every part the same command, apart from --shard and --out"));
        }
    }
    if let Some(pair) = parts.windows(2).find(|pair| pair[0].1.shard == pair[1].1.shard) {
        return Err(Problem::new(format!(
            "part {} is given twice: in {} and in {}",
            pair[0].1.shard, pair[0].0, pair[1].0
        )));
    }
    let all = (0..first.shard.count).map(|index| Shard { index, ..first.shard });
    let missing = Vec::from_iter(
        all.filter(|shard| parts.binary_search_by_key(&shard.index, |part| part.1.shard.index).is_err()),
    );
    match &missing[..] {
        [] => Ok(()),
        [shard, rest @ ..] => {
            let others = if rest.is_empty() { String::new() } else { format!(", with {} more", rest.len()) };
            Err(Problem::new(format!("part {shard} is missing{others}"))
                .help(format!("run it with --shard {shard}, and name its folder too")))
        }
    }
}
