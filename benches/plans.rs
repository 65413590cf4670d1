//! Makes random plans, and checks each answer against runs that are ten times as long, on other random numbers.
//! `cargo bench --bench plans -- FIRST` starts at another system.

#[path = "../tests/model/steady_load.rs"]
mod steady_load;

use queuelab::Simulation;
use queuelab::results::Steadiness;
use queuelab::scenario::{BASE, Override, ScenarioFile};
use queuelab::study::Question;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use steady_load::pick;

const ANSWERS: usize = 60;
const REFUTED_MAX: usize = 2;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let first = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(0);
    let (mut answers, mut refuted, mut needless) = (0, 0, 0);
    println!("{:>6} {:>28} {:>11} {:>11} {:>11}", "system", "answer", "p99/target", "next value", "confirmed");
    for seed in (first..).take(100 * ANSWERS) {
        let (system, random) = (steady_load::generate(seed), &mut ChaCha8Rng::seed_from_u64(!seed));
        let rate = (system.ideal_rate * pick(random, &[0.6, 0.8, 1.0])).ceil();
        let seconds = (pick(random, &[1500.0, 5000.0]) / rate).max(100.0 * system.work).ceil();
        let target = system.work * pick(random, &[10.0, 20.0, 50.0]) + 0.02;
        let text = format!(
            "duration = '{seconds}s'\nexpect = ['total.latency.p99 < {target:.3}s']\nproducer.p.rate = {rate}\n{}",
            system.text
        );
        let (least, step) = (seed % 2 == 0, system.ideal_rate / 40.0);
        let option = match least {
            true => Override::parse("--min", "consumer.c.instances=1..16")?,
            false => Override::parse("--max", &format!("producer.p.rate={step}/s..{}/s:{step}/s", 48.0 * step))?,
        };
        let question = Question {
            file: &ScenarioFile::parse(&text)?,
            overrides: &[],
            options: std::slice::from_ref(&option),
            least,
            confidence: None,
        };
        let (search, _) = question.answer(BASE, &|_| {})?;
        let Some(answer) = search.answer else { continue };
        // The p99 as a multiple of the target. A backlog that grows has none.
        let in_the_long_run = |index: usize| -> Result<f64, queuelab::Error> {
            let simulation = Simulation::parse(&text)?.set(&option.path, &search.tried[index].setting.text)?;
            let run = simulation
                .set("duration", format!("{}s", 10.0 * seconds))?
                .set("seed", !seed >> 1)?
                .set("runs", 5)?
                .run()?;
            Ok(if run.result("finding.growing-backlog")? > 0.5 {
                f64::INFINITY
            } else {
                run.result("total.latency.p99")? / target
            })
        };
        let bolder =
            if least { answer.checked_sub(1) } else { Some(answer + 1).filter(|&next| next < search.tried.len()) };
        let (own, next) = (in_the_long_run(answer)?, bolder.map(in_the_long_run).transpose()?.unwrap_or(f64::NAN));
        let setting = format!("{} = {}", option.path, search.tried[answer].setting.text);
        let confirmed = matches!(search.steadiness, Some(Steadiness::Settled(_)));
        println!("{seed:6} {setting:>28} {own:11.2} {next:11.2} {confirmed:>11}");
        (answers, refuted, needless) =
            (answers + 1, refuted + usize::from(own >= 1.0), needless + usize::from(next < 0.8));
        if answers == ANSWERS {
            break;
        }
    }
    println!(
        "{refuted} of {answers} answers were refuted. For {needless}, the next value met the target by 20% or more."
    );
    assert!(refuted <= REFUTED_MAX);
    Ok(())
}
