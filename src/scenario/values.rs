//! The kinds of value that settings and conditions are written in.

use super::model::{Header, Headers, Portion, UNLIMITED};
use super::tree::{Node, Value};
use crate::base::problem::Problem;
use crate::base::random::TimeTaken;
use crate::base::time::{LONGEST, NEVER, Time, seconds};

/// The fastest rate that can be stated. Above it, gaps are too short for a clock that counts nanoseconds.
pub const RATE_MAX: f64 = 1e8;

type Read<T> = Result<T, Problem>;

fn expected(node: &Node, what: &str) -> Problem {
    node.problem(format!("expected {what}, found {node}"))
}

pub fn is_unlimited(node: &Node) -> bool {
    matches!(&node.value, Value::Text(text) if text.trim().eq_ignore_ascii_case("unlimited"))
}

pub fn text(node: &Node) -> Read<String> {
    match &node.value {
        Value::Text(text) => Ok(text.clone()),
        Value::Integer(_) | Value::Float(_) => Ok(node.to_string()),
        _ => Err(expected(node, "text in quotes")),
    }
}

pub fn flag(node: &Node) -> Read<bool> {
    match &node.value {
        Value::Flag(flag) => Some(*flag),
        Value::Text(text) => text.trim().to_lowercase().parse().ok(),
        _ => None,
    }
    .ok_or_else(|| expected(node, "true or false"))
}

/// One item may stand for a list of one.
pub fn list(node: &Node) -> &[Node] {
    if let Value::List(items) = &node.value { items } else { std::slice::from_ref(node) }
}

pub fn choice<T: Copy>(node: &Node, options: &[(&str, T)]) -> Read<T> {
    let word = text(node)?.trim().to_lowercase().replace('_', "-");
    let found = options.iter().find(|option| option.0 == word);
    found.map(|option| option.1).ok_or_else(|| {
        node.problem(format!("{node} is not a known choice")).suggest(&word, options.iter().map(|option| option.0))
    })
}

fn decimal(text: &str) -> Option<f64> {
    text.trim().replace('_', "").parse().ok().filter(|number: &f64| number.is_finite())
}

fn bare_number(node: &Node) -> Option<f64> {
    match &node.value {
        Value::Integer(number) => Some(*number as f64),
        Value::Float(number) => Some(*number).filter(|number| number.is_finite()),
        Value::Text(text) => decimal(text),
        _ => None,
    }
}

pub fn number(node: &Node) -> Read<f64> {
    bare_number(node).filter(|number| *number >= 0.0).ok_or_else(|| expected(node, "a number from 0 up"))
}

pub fn whole(node: &Node, least: u64, most: u64) -> Read<u64> {
    let number = match node.value {
        Value::Integer(number) => Some(number),
        _ => bare_number(node).filter(|number| number.fract() == 0.0).map(|number| number as i128),
    };
    number.and_then(|number| u64::try_from(number).ok()).filter(|number| (least..=most).contains(number)).ok_or_else(
        || {
            let most = if most >= i64::MAX as u64 { "up".into() } else { format!("to {most}") };
            expected(node, &format!("a whole number from {least} {most}"))
        },
    )
}

pub fn duration(node: &Node) -> Read<Time> {
    match (bare_number(node), &node.value) {
        (Some(0.0), _) => Ok(0),
        (Some(number), _) if number > 0.0 => {
            Err(node.problem(format!("{number} has no unit")).help(format!("write \"{number}s\" or \"{number}ms\"")))
        }
        // In lower case, so that "5M" is five minutes and not five months.
        (_, Value::Text(text)) => match humantime::parse_duration(text.trim().to_lowercase().as_str()) {
            Ok(span) if span.as_nanos() <= LONGEST.into() => Ok(span.as_nanos() as Time),
            Ok(_) => Err(node.problem(format!("{node} is longer than the limit of 3650 days"))),
            Err(error) => Err(node
                .problem(format!("{node} is not a duration: {error}"))
                .help("write it like \"250us\", \"1.5s\", \"5m\" or \"1h 30m\"")),
        },
        _ => Err(expected(node, "a duration such as \"30s\"")),
    }
}

pub fn positive_duration(node: &Node) -> Read<Time> {
    Some(duration(node)?).filter(|span| *span > 0).ok_or_else(|| expected(node, "a duration above 0"))
}

pub fn time_limit(node: &Node) -> Read<Time> {
    if is_unlimited(node) { Ok(NEVER) } else { duration(node) }
}

pub fn positive_time_limit(node: &Node) -> Read<Time> {
    if is_unlimited(node) { Ok(NEVER) } else { positive_duration(node) }
}

/// Per second.
pub fn rate(node: &Node) -> Read<f64> {
    let with_unit = |text: &str| {
        let (amount, per) = text.split_once('/')?;
        let per = per.trim().to_lowercase();
        let per = if per.starts_with(|c: char| c.is_ascii_digit()) { per } else { format!("1{per}") };
        let span = duration(&Node::new(Value::Text(per), &node.origin)).ok()?;
        Some(decimal(amount)? / seconds(span))
    };
    let rate = bare_number(node).or_else(|| with_unit(&text(node).ok()?)).filter(|rate| *rate >= 0.0);
    match rate.ok_or_else(|| expected(node, "a rate such as \"1800/s\", \"90/min\" or \"10/h\""))? {
        rate if rate > RATE_MAX => Err(node.problem(format!("{node} is above the limit of {RATE_MAX}/s"))),
        rate => Ok(rate),
    }
}

pub fn rate_limit(node: &Node) -> Read<f64> {
    let rate = if is_unlimited(node) { f64::INFINITY } else { rate(node)? };
    if rate > 0.0 { Ok(rate) } else { Err(expected(node, "a rate above 0, or \"unlimited\"")) }
}

pub fn share(node: &Node) -> Read<f64> {
    if let Some(number) = bare_number(node).filter(|number| *number >= 1.0) {
        let whole = if number == 1.0 { " or \"100%\"" } else { "" };
        return Err(node
            .problem(format!("{number} is ambiguous as a share"))
            .help(format!("write \"{number}%\"{whole}")));
    }
    let percent = || Some(decimal(text(node).ok()?.trim().strip_suffix('%')?)? / 100.0);
    let share = bare_number(node).or_else(percent).filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| expected(node, "a share from \"0%\" to \"100%\""))
}

/// A count of instances, or a share of them.
pub fn portion(node: &Node, least: u64) -> Read<Portion> {
    match bare_number(node) {
        _ if is_unlimited(node) => Ok(Portion::ALL),
        Some(number) if number.fract() == 0.0 => whole(node, least, UNLIMITED - 1).map(Portion::Count),
        _ => share(node)
            .ok()
            .filter(|&share| share > 0.0 || least == 0)
            .map(Portion::Share)
            .ok_or_else(|| expected(node, &format!("a whole number from {least} up, or a share such as \"25%\""))),
    }
}

/// In bytes a second.
pub fn bandwidth(node: &Node) -> Read<f64> {
    let bytes = || text(node).ok()?.trim().to_lowercase().strip_suffix("/s")?.trim().parse::<bytesize::ByteSize>().ok();
    let bytes = if is_unlimited(node) { Some(f64::INFINITY) } else { bytes().map(|bytes| bytes.as_u64() as f64) };
    bytes
        .filter(|&bytes| bytes > 0.0)
        .ok_or_else(|| expected(node, "bytes a second such as \"200MiB/s\", or \"unlimited\""))
}

/// In bytes.
pub fn size(node: &Node) -> Read<u64> {
    match &node.value {
        Value::Text(text) if bare_number(node).is_none() => match text.trim().parse::<bytesize::ByteSize>() {
            Ok(size) if size.as_u64() < i64::MAX as u64 => Ok(size.as_u64()),
            _ => Err(expected(node, "a size such as \"512B\", \"64KiB\" or \"1MB\"")),
        },
        _ => whole(node, 0, i64::MAX as u64),
    }
}

pub fn size_limit(node: &Node) -> Read<u64> {
    if is_unlimited(node) { Ok(UNLIMITED) } else { size(node) }
}

pub fn headers(node: &Node) -> Read<Headers> {
    let header = |node: &Node| match &node.value {
        Value::Text(text) => Ok(Header::Text(text.clone())),
        Value::Flag(flag) => Ok(Header::Flag(*flag)),
        Value::Integer(number) if i64::try_from(*number).is_ok() => Ok(Header::Integer(*number as i64)),
        _ => Err(expected(node, "text, a whole number, true or false")),
    };
    let entries = node.entries().ok_or_else(|| expected(node, "a table such as { region = \"eu\" }"))?;
    entries.iter().map(|(name, node)| Ok((name.clone(), header(node)?))).collect()
}

/// `samples` reads the file that a `{ samples = ... }` value names.
pub fn time_taken(node: &Node, samples: impl FnOnce(&Node) -> Read<TimeTaken>) -> Read<TimeTaken> {
    let Some(entries) = node.entries() else { return duration(node).map(TimeTaken::Fixed) };
    let mut keys: Vec<&str> = entries.keys().map(String::as_str).collect();
    keys.sort_unstable();
    let nanos = |node: &Node| duration(node).map(|span| span as f64);
    match keys[..] {
        ["exponential"] => Ok(TimeTaken::Exponential(nanos(&entries[0])?)),
        ["uniform"] => match list(&entries[0]) {
            [low, high] if nanos(low)? <= nanos(high)? => Ok(TimeTaken::Uniform(nanos(low)?, nanos(high)?)),
            _ => Err(expected(&entries[0], "the least and then the greatest time, as in [\"10ms\", \"30ms\"]")),
        },
        ["mean", "sd"] => {
            Ok(TimeTaken::with_mean_and_sd(positive_duration(&entries["mean"])? as f64, nanos(&entries["sd"])?))
        }
        _ if keys.contains(&"samples")
            && keys.iter().all(|key| ["samples", "column", "unit", "scale"].contains(key)) =>
        {
            let scale = node.get("scale").map(number).transpose()?;
            samples(node).map(|taken| scale.map_or(taken.clone(), |scale| taken.scaled(scale)))
        }
        [_, _, ..] if keys.iter().all(|key| percentile(key).is_some()) => {
            let pairs = entries.iter().filter_map(|(key, node)| Some((percentile(key)?, node)));
            let mut pairs =
                pairs.map(|(share, node)| Ok((share, positive_duration(node)?))).collect::<Read<Vec<_>>>()?;
            pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
            if pairs.windows(2).any(|pair| pair[0].0 == pair[1].0 || pair[0].1 > pair[1].1) {
                return Err(node.problem("each percentile must be at least as long as the ones below it"));
            }
            Ok(TimeTaken::with_percentiles(&pairs))
        }
        _ => Err(expected(node, "a time taken").help(
            "write \"20ms\", { exponential = \"20ms\" }, { uniform = [\"10ms\", \"30ms\"] }, \
             { mean = \"10ms\", sd = \"2ms\" }, { p50 = \"20ms\", p99 = \"200ms\" } or { samples = \"file.csv\" }",
        )),
    }
}

/// `p5`, `p50`, `p999` and `"p99.9"` as shares.
fn percentile(key: &str) -> Option<f64> {
    let digits = key.strip_prefix('p')?;
    let fraction = digits.len() > 2 && digits.starts_with("99") && !digits.contains('.');
    let share = if fraction { decimal(&format!("0.{digits}"))? } else { decimal(digits)? / 100.0 };
    (share > 0.0 && share < 1.0).then_some(share)
}
