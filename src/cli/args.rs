//! The command line's grammar.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use queuelab::scenario::Shard;

/// Simulates message queues from a short TOML file: how deep the backlog gets, what is lost, and which change fixes it.
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

const AFTER_HELP: &str = "\
Start with:
  queuelab example backlog > mine.toml
  queuelab run mine.toml

Exit status: 0 fine, 1 an expectation failed, 2 bad input, 3 the run could not finish.
Set NO_COLOR to turn colours off.";

#[derive(Subcommand)]
pub enum Command {
    /// Simulate scenarios and their variants, and write a report
    #[command(after_help = "Example:\n  queuelab run orders.toml --set consumer.workers.instances=8")]
    Run {
        /// Scenario files, or - for standard input
        #[arg(required = true, value_name = "SCENARIO")]
        scenarios: Vec<PathBuf>,
        #[command(flatten)]
        shared: Shared,
    },
    /// Try remedies, and find the smallest change that cures a scenario
    #[command(after_help = "Example:\n  queuelab fix orders.toml --keep service.db")]
    Fix {
        #[command(flatten)]
        options: super::fix::Options,
        #[command(flatten)]
        shared: Shared,
    },
    /// Run a grid of settings
    #[command(after_help = "Example:\n  queuelab sweep orders.toml --vary consumer.workers.prefetch=1,10,100 --runs 5")]
    Sweep {
        /// A scenario file, or - for standard input
        scenario: PathBuf,
        /// A setting and its values: 1,10,100 or 1..32 or 100/s..900/s:100/s; repeats
        #[arg(long, required = true, value_name = "PATH=VALUES")]
        vary: Vec<String>,
        /// Run only part I of N, counted from 0, and save it for `merge`
        #[arg(long, value_name = "I/N", conflicts_with_all = ["json", "trace"])]
        shard: Option<Shard>,
        #[command(flatten)]
        shared: Shared,
    },
    /// Join the parts of a sweep or a live run into one report
    #[command(after_help = "Example:\n  queuelab merge parts/* --out reports/orders")]
    Merge(super::shard::Options),
    /// Find the least or greatest value of a setting that meets `expect`, or the cheapest values of several
    #[command(after_help = "Example:\n  queuelab plan orders.toml --min consumer.workers.instances=1..64")]
    Plan {
        /// A scenario file, or - for standard input
        scenario: PathBuf,
        #[command(flatten)]
        goal: Goal,
        /// Size for this chance that `expect` holds, over the inputs in [uncertain]
        #[arg(long, value_name = "SHARE")]
        confidence: Option<String>,
        #[command(flatten)]
        shared: Shared,
    },
    /// Find the settings that best reproduce recorded curves
    #[command(
        after_help = "Example:\n  queuelab fit orders.toml --observed queue.orders.ready=depth.csv --free event.outage.at=0..10m"
    )]
    Fit {
        #[command(flatten)]
        options: super::fit::Options,
        #[command(flatten)]
        shared: Shared,
    },
    /// Validate a scenario and look for unwise settings, without running it
    #[command(after_help = "Example:\n  queuelab check orders.toml --strict")]
    Check(super::check::Options),
    /// Run a scenario against a real RabbitMQ or Kafka
    #[command(after_help = "Example:\n  queuelab live orders.toml --url amqp://guest:guest@localhost --compare")]
    Live {
        #[command(flatten)]
        options: LiveOptions,
        #[command(flatten)]
        shared: Shared,
    },
    /// Open a local page on which you change settings and watch the system respond
    #[command(after_help = "Example:\n  queuelab serve orders.toml")]
    Serve {
        /// A scenario file [default: choose a built-in one on the page]
        scenario: Option<PathBuf>,
        /// The port on 127.0.0.1; 0 picks a free one
        #[arg(long, value_name = "N", default_value_t = 0)]
        port: u16,
    },
    /// Print a scenario made from the files of RabbitMQ, Kafka, Spring and Kubernetes
    #[command(after_help = "Example:\n  queuelab import definitions.json application.yml > orders.toml")]
    Import(super::import::Options),
    /// List the built-in scenarios, or print one
    #[command(after_help = "Example:\n  queuelab example backlog > mine.toml")]
    Example {
        /// The scenario to print [default: list them all]
        name: Option<String>,
    },
    /// Print a JSON Schema of the scenario format, for editors
    #[command(after_help = "Example:\n  queuelab schema > queuelab.schema.json")]
    Schema,
    /// Print a completion script for a shell
    #[command(
        after_help = "Example:\n  queuelab completions bash > ~/.local/share/bash-completion/completions/queuelab"
    )]
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Goal {
    /// Find the least value in this range that passes. Repeat it to find the cheapest combination
    #[arg(long, value_name = "PATH=LO..HI")]
    pub min: Vec<String>,
    /// Find the greatest value in this range that passes
    #[arg(long, value_name = "PATH=LO..HI")]
    pub max: Option<String>,
}

#[derive(Args)]
pub struct LiveOptions {
    /// A scenario file, or - for standard input
    #[arg(required_unless_present_any = ["calibrate", "cleanup"])]
    pub scenario: Option<PathBuf>,
    /// The broker, as amqp://USER:PASSWORD@HOST:PORT/VHOST or amqps://..., or as kafka://HOST:PORT
    #[arg(long, env = "QUEUELAB_URL", hide_env_values = true)]
    pub url: Option<String>,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    pub ca: Option<PathBuf>,
    /// Take Kafka's TLS and SASL settings from this client properties file
    #[arg(long, value_name = "FILE")]
    pub client_config: Option<PathBuf>,
    /// Also simulate the scenario, and show how far the two differ
    #[arg(long)]
    pub compare: bool,
    /// Step the load, and find the greatest value that meets `expect` with no growing backlog
    #[arg(long, value_name = "PATH=LO..HI", conflicts_with_all = ["compare", "calibrate", "cleanup", "trace"])]
    pub max: Option<String>,
    /// Send only part I of N of the load, counted from 0, and save it for `merge`
    #[arg(long, value_name = "I/N", conflicts_with_all = ["compare", "max", "calibrate", "cleanup", "trace", "json"])]
    pub shard: Option<Shard>,
    /// When all parts start to send, as in 2027-03-01T14:00:00Z [default: at once]
    #[arg(long, value_name = "TIME", requires = "shard")]
    pub start_at: Option<jiff::Timestamp>,
    /// Refuse or stop a run that leaves more than this in the broker
    #[arg(long, value_name = "SIZE", default_value_t = bytesize::ByteSize(queuelab::engine::live::BacklogLimit::default().0))]
    pub max_backlog: bytesize::ByteSize,
    /// Measure the broker, and print a [broker] table
    #[arg(long, conflicts_with_all = ["compare", "out", "json", "trace"])]
    pub calibrate: bool,
    /// Remove what killed runs have left on the broker
    #[arg(long, conflicts_with_all = ["scenario", "compare", "calibrate", "Shared"])]
    pub cleanup: bool,
}

/// The options of every command that runs a scenario.
#[derive(Args, Default)]
pub struct Shared {
    /// Change a setting, after the variant's own changes; repeats
    #[arg(long, value_name = "PATH=VALUE")]
    pub set: Vec<String>,
    /// Use this seed in place of the file's
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Run each variant this many times, and give 95% intervals
    #[arg(long, value_name = "N")]
    pub runs: Option<u64>,
    /// Use only this variant, or `all`; repeats
    #[arg(long, value_name = "NAME")]
    pub variant: Vec<String>,
    /// Use at most this many threads; results do not depend on it [default: all cores]
    #[arg(long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Write the report here [default: reports/<file stem>]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print results.json, and write no files unless --out is given
    #[arg(long)]
    pub json: bool,
    /// Print every finding and table, and not just one screen
    #[arg(long, short, conflicts_with = "json")]
    pub verbose: bool,
    /// Write what happens to each message in the first variant, as JSON lines
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
}
