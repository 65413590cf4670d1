//! Says a change of settings in the terms of the user's own broker, client library and platform.

use crate::base::path::Path;
use crate::results::Assignment;
use crate::scenario::Scenario;

/// A setting, the place where a team makes it, and what they write there.
///
/// The setting is its path with no names or numbers, and `=VALUE` if the row is for that value only. The first row that
/// fits is used. In the last part `{}` stands for the value, and `{ms}` for it in milliseconds.
pub type Term = (&'static str, &'static str, &'static str);

const SHARED: &[Term] = &[
    ("consumer.instances", "Kubernetes", "replicas: {}"),
    ("consumer.autoscale.min", "Autoscaler", "minReplicas: {}"),
    ("consumer.autoscale.max", "Autoscaler", "maxReplicas: {}"),
    ("consumer.autoscale.metric=depth", "KEDA", "leave excludeUnacknowledged off, and use protocol: http"),
    ("consumer.grace", "Kubernetes", "terminationGracePeriodSeconds for {}"),
    ("consumer.rate_limit", "Your code", "let each instance make at most {} attempts"),
    ("event.deploy", "Kubernetes", "maxSurge and maxUnavailable as in {}"),
    ("broker.nodes", "The cluster", "run {} nodes"),
    ("producer.timeout", "Your code", "wait {} for a reply"),
    ("consumer.calls.timeout", "Your code", "give the call a timeout of {}"),
    ("consumer.retry.attempts", "Retry policy", "make at most {} attempts, the first included"),
    ("consumer.retry.base", "Retry policy", "wait {} before the first retry"),
    ("consumer.retry.multiplier", "Retry policy", "make each wait {} times the one before"),
    ("consumer.retry.cap", "Retry policy", "never wait longer than {}"),
    ("consumer.retry.delays", "Retry policy", "use these waits: {}"),
    ("consumer.retry.jitter=none", "Retry policy", "use no jitter"),
    ("consumer.retry.jitter", "Retry policy", "use {} jitter"),
    ("consumer.retry.via=sleep", "Retry policy", "wait in the handler's own thread"),
    ("consumer.retry.budget.tokens", "Retry policy", "add a budget, as gRPC's retryThrottling with maxTokens: {}"),
    ("consumer.breaker.window", "Resilience4j", "slidingWindowSize: {}"),
    ("consumer.breaker.open", "Resilience4j", "waitDurationInOpenState: {ms}ms"),
    ("consumer.batch.wait", "Your code", "wait at most {} for a batch to fill"),
    ("consumer.dedup.window", "Your code", "remember each success for {}, and skip its repeats"),
    ("consumer.store.write=if-newer", "Your code", "write with a condition, as in UPDATE ... WHERE version < :new"),
    ("producer.resend", "Your code", "send a message again if it has no confirm after {}"),
    ("service.concurrency", "The service", "run {} calls at once (its pool of threads or connections)"),
    ("service.max_waiting=unlimited", "The service", "let calls wait, and refuse none"),
    ("service.max_waiting", "The service", "let at most {} calls wait, and refuse the others at once"),
    ("service.rate_limit", "The service", "allow {}"),
    ("service.cancel_on_timeout=true", "The service", "stop the work on a call once its caller has given up"),
];

/// Where to make the change and what to write there, if a table has it.
pub fn translate(scenario: &Scenario, setting: &Assignment) -> Option<(&'static str, String)> {
    let path = Path::parse(&setting.path).ok()?;
    let is_name = |index: usize, part: &str| index == 1 && path.0.len() > 2 || part.parse::<usize>().is_ok();
    let keys = path.0.iter().enumerate().filter(|(index, part)| !is_name(*index, part));
    let key = Vec::from_iter(keys.map(|(_, part)| part.as_str())).join(".");
    let exact = format!("{key}={}", setting.value);
    let &(_, place, form) =
        super::of(scenario).terms.iter().chain(SHARED).find(|term| term.0 == exact || term.0 == key)?;
    let text = match form.contains("{ms}") {
        true => form.replace("{ms}", &humantime::parse_duration(&setting.value).ok()?.as_millis().to_string()),
        false => form.replace("{}", &setting.value),
    };
    Some((place, text))
}
