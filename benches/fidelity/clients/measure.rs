//! Plays one scenario with the reference applications.

use std::path::Path;
use std::process::{Child, Command};
use std::sync::Barrier;
use std::time::{Duration, SystemTime};

use queuelab::brokers::kafka::settings::KafkaGroup;

use crate::AnyError;
use crate::application::{Application, Entry};
use crate::cases::Run;
use crate::script::{Action, Script, consumer_settings, producer_settings};
use crate::summary::{Summary, TraceLine, simulate};

/// A group counts as formed once it has been quiet for longer than the slowest heartbeat.
const SETTLED: Duration = Duration::from_millis(5500);

/// The logs stay in `target/clients`.
pub fn measure(root: &Path, run: &Run, url: &str, barrier: &Barrier) -> Result<Summary, AnyError> {
    let home = root.join("target/clients").join(run.name.replace(", ", "-"));
    let launched = launch(root, &home, run, url);
    barrier.wait();
    let (script, mut producer, mut consumers, sent) = launched.inspect_err(|_| _ = barrier.wait())?;
    let first = &mut consumers[..run.scenario.consumers[0].instances as usize];
    let formed = form_group(first, &mut producer);
    barrier.wait();
    // On Kafka time 0 falls on a heartbeat, as it does in the model.
    let (formed, heartbeat) = (formed?, run.scenario.consumers[0].own::<KafkaGroup>().heartbeat_interval.max(1));
    let start = formed + Duration::from_nanos((formed.elapsed()?.as_nanos() as u64).next_multiple_of(heartbeat));
    let wait_until = |time| sleep_until(start + Duration::from_nanos(time));
    wait_until(0);
    producer.tell("start");
    let mut faults = Vec::new();
    for (time, action) in script.actions.iter().filter(|action| action.0 < run.scenario.duration) {
        wait_until(*time);
        match *action {
            Action::TellProducer(ref command) => producer.tell(command),
            Action::TellConsumers(command) => consumers.iter_mut().for_each(|consumer| consumer.tell(command)),
            Action::Start(process) => consumers[process].tell("start"),
            Action::Stop(process) => consumers[process].stop(),
            Action::Kill(process) => consumers[process].kill(),
            Action::Cluster(command, node) => faults.push(tell_cluster(root, run, command, node)?),
        }
    }
    wait_until(run.scenario.duration);
    consumers.iter_mut().for_each(Application::kill);
    for mut fault in faults {
        fault.wait()?.success().then_some(()).ok_or("`.ci/cluster` has failed")?;
    }
    producer.stop();
    producer.wait_for("parked")?;

    let numbers =
        |event| producer.log().into_iter().filter(move |it| it.event == event).flat_map(|it| it.detail.parse::<f64>());
    let line = |(process, Entry { at, event, detail }): (usize, Entry)| {
        let t = at.duration_since(start).ok()?.as_secs_f64();
        Some(TraceLine { t, event, message: detail, instance: Some(script.instances[process]), key: None })
    };
    let entries =
        consumers.iter().enumerate().flat_map(|(process, it)| it.log().into_iter().map(move |entry| (process, entry)));
    let mut trace = Vec::from_iter(sent.into_iter().chain(entries.filter_map(line)));
    trace.sort_by(|a, b| a.t.total_cmp(&b.t));
    let lines: Result<String, _> =
        trace.iter().map(|line| serde_json::to_string(line).map(|line| line + "\n")).collect();
    std::fs::write(home.join("trace.jsonl"), lines?)?;
    Ok(Summary::new(&trace, numbers("parked").sum(), numbers("lag").reduce(f64::max)))
}

/// It does not wait, because a node takes seconds to stop or to start.
fn tell_cluster(root: &Path, run: &Run, command: &str, node: usize) -> Result<Child, AnyError> {
    let directory = std::env::var("CLUSTER_DIR").map_err(|_| "set CLUSTER_DIR to the directory of the cluster")?;
    let arguments = [run.scenario.broker.kind.name(), &directory, command, &node.to_string()];
    Ok(Command::new(root.join(".ci/cluster")).args(arguments).spawn()?)
}

type Launched = (Script, Application, Vec<Application>, Vec<TraceLine>);

fn launch(root: &Path, home: &Path, run: &Run, url: &str) -> Result<Launched, AnyError> {
    std::fs::create_dir_all(home)?;
    let (_, mut trace) = simulate(&run.scenario)?;
    let script = Script::new(&run.scenario, &trace);
    trace.retain(|line| line.event == "publish");
    let kind = run.scenario.broker.kind.name();
    let address = url.strip_prefix(&format!("{kind}://")).unwrap_or(url);
    let id = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH)?.as_nanos();
    let shared = [format!("address={address}"), format!("name=queuelab-{id}")];
    let settings = [&shared[..], &producer_settings(run)].concat();
    let mut producer = Application::launch(root, home, "producer", &format!("{kind}-producer"), &settings)?;
    producer.wait_for("ready")?;
    let mut consumers = Vec::new();
    for (process, instance) in script.instances.iter().enumerate() {
        let settings = [&shared[..], &consumer_settings(run), &[format!("instance=c{instance}")]].concat();
        consumers.push(Application::launch(
            root,
            home,
            &format!("consumer-{process}"),
            &format!("{kind}-consumer"),
            &settings,
        )?);
        consumers[process].wait_for("ready")?;
    }
    Ok((script, producer, consumers, trace))
}

/// Returns when the last assignment came.
fn form_group(consumers: &mut [Application], producer: &mut Application) -> Result<SystemTime, AnyError> {
    consumers.iter_mut().for_each(|consumer| consumer.tell("start"));
    let began = SystemTime::now();
    loop {
        let assigned = consumers.iter_mut().map(|consumer| consumer.wait_for("assigned"));
        let formed = assigned.collect::<Result<Vec<_>, _>>()?.into_iter().max().unwrap_or(began);
        if formed.elapsed()? > SETTLED {
            if !consumers.is_empty() {
                producer.tell("warm-up");
            }
            std::thread::sleep(SETTLED);
            return Ok(formed);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn sleep_until(moment: SystemTime) {
    std::thread::sleep(moment.duration_since(SystemTime::now()).unwrap_or_default());
}
