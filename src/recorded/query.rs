//! What the heading of a series says, where it is a Prometheus query or a metric's name.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::time::{LONGEST, Time};

static FUNCTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(rate|irate|increase|delta|deriv)\s*\((?:[^\[]*\[([^\]:]*)[^\]]*\])?").unwrap()
});
/// The usual name of a recording rule, as in `job:orders:rate5m`.
static RULE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)[:_](rate|irate|increase)(\d+[smhd])\b").unwrap());
static LABELS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{[^}]*\}").unwrap());
static ARITHMETIC: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\)\s*[*/]\s*[\d(.]|\d\s*\*|\bidelta\s*\(").unwrap());
static COUNTER_NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)\w+_total\b").unwrap());
static COUNTER_IN_A_QUERY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)\w_total\s*[{)]").unwrap());
static RATE_WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)(^|[^a-z])(rates?|[rqt]ps|throughput)([^a-z]|$)").unwrap());

#[derive(Clone, Copy, PartialEq)]
pub enum Query {
    /// Each row is the mean rate over the window before it.
    Rate(Window),
    /// Each row is the count in the window before it.
    Increase(Window),
    /// A rate or a count that the query scales, so that its unit is unknown.
    Scaled,
    /// A counter itself, or a sum of several.
    Counter,
    /// A name such as `orders_total`, which may be a counter or the sum of several rates.
    Total,
    /// Something else that is a rate.
    NamedRate,
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Window {
    Stated(Time),
    /// A dashboard's variable, such as `$__rate_interval`.
    Unstated,
    /// `irate` looks at the last two scrapes.
    OneStep,
}

impl Query {
    pub fn of(heading: &str) -> Self {
        let bare = LABELS.replace_all(heading, "");
        if bare.contains('[') && ARITHMETIC.is_match(&bare) {
            return Self::Scaled;
        }
        let call = FUNCTION.captures(&bare).filter(|call| call.get(2).is_some());
        if let Some(call) = call.or_else(|| RULE.captures(&bare)) {
            let span = humantime::parse_duration(&call[2].trim().to_lowercase()).ok().map(|span| span.as_nanos());
            let span = span.filter(|span| (1..=LONGEST.into()).contains(span));
            let window = span.map_or(Window::Unstated, |span| Window::Stated(span as Time));
            return match &*call[1].to_lowercase() {
                "irate" => Self::Rate(Window::OneStep),
                "increase" | "delta" => Self::Increase(window),
                _ => Self::Rate(window),
            };
        }
        match () {
            () if RATE_WORD.is_match(&COUNTER_NAME.replace_all(&bare, "")) => Self::NamedRate,
            () if COUNTER_IN_A_QUERY.is_match(heading) => Self::Counter,
            () if heading.to_lowercase().ends_with("_total") => Self::Total,
            () => Self::Unknown,
        }
    }
}
