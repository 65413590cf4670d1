//! The command line: reads arguments, calls the library and sets the exit status.

mod args;
mod check;
mod fit;
mod fix;
mod import;
mod inputs;
mod live;
mod outputs;
mod run;
mod search;
mod shard;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use queuelab::base::failure::Failure;
use queuelab::base::problem::Problem;
use queuelab::scenario::examples;
use queuelab::scenario::schema;

use self::args::{Cli, Command};
use self::outputs::{complain, print};

/// Whether a command that ran to its end found what was expected.
type Passed = bool;

pub fn main() -> ExitCode {
    if let Some(problem) = inputs::stray_url() {
        complain(&problem.styled());
        return ExitCode::from(2);
    }
    let passed = match Cli::parse().command {
        Command::Run { scenarios, shared } => run::run(&scenarios, &shared),
        Command::Sweep { scenario, vary, shard, shared } => search::sweep(scenario, &vary, shard, &shared),
        Command::Merge(options) => shard::merge(options),
        Command::Plan { scenario, goal, confidence, shared } => {
            search::plan(scenario, &goal, confidence.as_deref(), &shared)
        }
        Command::Live { options, shared } => live::live(&options, &shared),
        Command::Fit { options, shared } => fit::fit(&options, &shared),
        Command::Fix { options, shared } => fix::fix(&options, &shared),
        Command::Serve { scenario, port } => serve(scenario, port),
        Command::Check(options) => check::check(options),
        Command::Import(options) => import::import(&options),
        Command::Example { name } => example(name.as_deref()),
        Command::Schema => show(&format!("{:#}\n", schema::json_schema(&queuelab::brokers::dialects()))),
        Command::Completions { shell } => completions(shell),
    };
    let (failure, status) = match passed {
        Ok(passed) => return ExitCode::from(u8::from(!passed)),
        Err(failure @ Failure::BadInput(_)) => (failure, 2),
        Err(failure @ Failure::Stopped(_)) => (failure, 3),
    };
    complain(&Problem::from(failure).styled());
    ExitCode::from(status)
}

#[cfg(feature = "serve")]
fn serve(scenario: Option<PathBuf>, port: u16) -> Result<Passed, Failure> {
    let server = queuelab::serve::Server::bind(scenario, port)?;
    print(&format!("{}\nOpen this address in a browser. Ctrl-C stops the workbench.\n", server.url()))?;
    server.run()?;
    Ok(true)
}

#[cfg(not(feature = "serve"))]
fn serve(_: Option<PathBuf>, _: u16) -> Result<Passed, Failure> {
    Err(Problem::new("this build has no workbench").help("build it with the Cargo feature `serve`").into())
}

fn example(name: Option<&str>) -> Result<Passed, Failure> {
    match name {
        Some(name) => show(examples::find(name)?.text),
        None => show(&examples::listing()),
    }
}

fn completions(shell: Shell) -> Result<Passed, Failure> {
    // The generator panics if it cannot write, so it is kept away from a pipe that may be closed.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "queuelab", &mut script);
    show(&String::from_utf8_lossy(&script))
}

fn show(text: &str) -> Result<Passed, Failure> {
    print(text)?;
    Ok(true)
}
