//! The `live` command.

use std::path::Path;

use queuelab::base::failure::{Failure, Stopped};
use queuelab::base::problem::Problem;
use queuelab::base::units::show_time;
use queuelab::brokers::rabbitmq::live::{self, Endpoint, Session};
use queuelab::results::{Inquiry, Live, Outcome};
use queuelab::scenario::{Override, ScenarioFile};
use queuelab::study::{Progress, Trial, agreement};

use super::Passed;
use super::args::{LiveOptions, Shared};
use super::outputs::{Outputs, print, with_progress};
use super::search::study;

pub fn live(options: &LiveOptions, shared: &Shared) -> Result<Passed, Failure> {
    let url = options.url.as_deref().filter(|url| !url.is_empty()).ok_or_else(|| {
        Problem::new("live mode needs a broker, and has no default")
            .help("give --url amqp://USER:PASSWORD@HOST, or set QUEUELAB_URL")
    })?;
    let endpoint = Endpoint::new(url, options.ca.as_deref())?;
    match &options.scenario {
        _ if options.calibrate => calibrate(endpoint, options.scenario.as_deref(), shared),
        Some(path) => load_test(endpoint, path, options.compare, shared),
        None => {
            let count = Session::open(endpoint)?.clean_up()?;
            print(&format!(
                "Removed what {count} unfinished {} left behind.\n",
                if count == 1 { "run" } else { "runs" }
            ))?;
            Ok(true)
        }
    }
}

/// For the queue types that the scenario uses, or without one for both.
fn calibrate(endpoint: Endpoint, path: Option<&Path>, shared: &Shared) -> Result<Passed, Failure> {
    let mut kinds = vec![false, true];
    if let Some(path) = path {
        let file = ScenarioFile::open(path)?;
        let scenario = file.scenario(&shared.variants(&file, false)[0], &shared.overrides()?)?;
        kinds.retain(|&quorum| scenario.queues.iter().any(|queue| queue.quorum == quorum));
    }
    let session = Session::open(endpoint)?;
    let mut table = format!("[broker]\nversion = \"{}\"\n", session.modelled_version());
    let (mut rtt, mut rate) = (0, f64::INFINITY);
    for quorum in kinds {
        let measured = (session.measure_rtt(quorum)?, session.measure_queue_rate(quorum)?);
        let kind = if quorum { "quorum" } else { "classic" };
        table += &format!("# A {kind} queue: rtt {}, queue_rate {}/s.\n", show_time(measured.0), measured.1);
        (rtt, rate) = (measured.0.max(rtt), measured.1.min(rate));
    }
    print(&format!("{table}rtt = \"{}us\"\nqueue_rate = \"{rate}/s\"\n", rtt / 1000))?;
    Ok(true)
}

fn load_test(endpoint: Endpoint, path: &Path, compare: bool, shared: &Shared) -> Result<Passed, Failure> {
    let file = ScenarioFile::open(path)?;
    let (variants, overrides) = (shared.variants(&file, false), shared.overrides()?);
    let trial = |variant: &String, more: &[Override]| {
        Trial::new(variant, file.scenario(variant, &[&overrides, more].concat())?)
    };
    variants.iter().try_for_each(|variant| live::check(&trial(variant, &[])?))?;
    let outputs = Outputs::new(shared, &format!("{}-live", file.stem), &[path.into()])?;
    shared.start_threads()?;

    let session = Session::open(endpoint)?;
    let trials =
        variants.iter().map(|variant| trial(variant, &session.overrides(None)?)).collect::<Result<Vec<_>, _>>()?;
    trials.iter().skip(usize::from(!compare)).try_for_each(|trial| session.rehearse(&trial.scenario))?;
    let mut trace = outputs.open_trace(&trials[0].scenario)?;
    let mut live = Live { broker: format!("RabbitMQ {}", session.version), ..Live::default() };
    let (mut outcomes, mut cut_short): (Vec<Outcome>, _) = (Vec::new(), None);
    let ended = with_progress(|progress| -> Result<(), Failure> {
        let progress: Progress = &|share| progress(share / trials.len() as f64);
        for real in &trials {
            let consumed = real.scenario.consumers.iter().flat_map(|consumer| &consumer.from);
            let quorum = consumed.into_iter().any(|&queue| real.scenario.queues[queue].quorum);
            let rtt = compare.then(|| session.measure_rtt(quorum)).transpose()?;
            let run = session.run(real, trace.take(), progress)?;
            let label = |kind: &str| if trials.len() == 1 { kind.into() } else { format!("{} {kind}", real.name) };
            live.notes.extend(
                run.notes
                    .into_iter()
                    .map(|note| if trials.len() == 1 { note } else { format!("{}: {note}", real.name) }),
            );
            outcomes.push(if compare { Outcome { name: label("live"), ..run.measured } } else { run.measured });
            cut_short = run.cut_short;
            if cut_short.is_some() {
                break;
            }
            if compare {
                outcomes
                    .push(Outcome { name: label("simulated"), ..trial(&real.name, &session.overrides(rtt)?)?.run()? });
                live.agreements.push(agreement(&outcomes, outcomes.len() - 2, outcomes.len() - 1));
            }
        }
        Ok(())
    });
    match ended {
        // A variant that cannot start must not cost the results of those before it.
        Err(Failure::Stopped(Stopped { cause, .. })) if !outcomes.is_empty() => cut_short = Some(cause),
        ended => ended?,
    }
    live.notes.splice(..0, cut_short.iter().map(|cause| format!("These results are partial: {cause}.")));
    let passed = outputs.deliver(&study(&file, outcomes, Inquiry::Live(live)))?;
    cut_short
        .map_or(Ok(passed), |cause| Err(Stopped { cause, fix: "the report covers the part that ran".into() }.into()))
}
