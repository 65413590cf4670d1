//! Lists and ranges of values for one setting: `1,10,100`, `1..32` or `100/s..900/s:100/s`.

use super::file::Override;
use super::tree::{Node, Position, Value};
use super::values;
use crate::base::problem::{Origin, Problem};
use crate::base::time::*;
use crate::base::units::Unit;

/// The most values that a range may have when its step is stated or is 1.
const STEPS_MAX: f64 = 10_000.0;
/// Beyond these, the ratios and the steps within a range overflow.
const MAGNITUDES: std::ops::RangeInclusive<f64> = 1e-15..=1e18;
/// About how many steps a sweep takes over a range with no step of its own.
const STEPS_USUAL: f64 = 20.0;

/// One value that a setting is given.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// As it would be typed after `--set PATH=`.
    pub text: String,
    /// In seconds, per second, bytes or a share of 1. NaN if it is not a number.
    pub number: f64,
}

/// How a number is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Notation {
    Whole,
    Real,
    Size,
    Share,
    Rate,
    Duration,
}

impl Notation {
    fn unit(self) -> Unit {
        match self {
            Self::Whole | Self::Size => Unit::Count,
            Self::Real => Unit::Factor,
            Self::Share => Unit::Share,
            Self::Rate => Unit::PerSecond,
            Self::Duration => Unit::Seconds,
        }
    }

    fn write(self, number: f64) -> Setting {
        let text = match self {
            Self::Whole | Self::Size => format!("{}", number.round()),
            Self::Real => format!("{}", tidy(number)),
            Self::Share => format!("{}%", tidy(number * 100.0)),
            Self::Rate => format!("{}/s", tidy(number)),
            Self::Duration => {
                let nanos = from_nanos(number * SECOND as f64);
                let whole =
                    [(HOUR, "h"), (MINUTE, "m")].into_iter().find(|unit| nanos > 0 && nanos.is_multiple_of(unit.0));
                let fraction = [(MICROSECOND, "us"), (MILLISECOND, "ms")]
                    .into_iter()
                    .find(|unit| (1..1000 * unit.0).contains(&nanos));
                let (size, name) = whole.or(fraction).unwrap_or((SECOND, "s"));
                format!("{}{name}", nanos as f64 / size as f64)
            }
        };
        Setting { text, number: if matches!(self, Self::Whole | Self::Size) { number.round() } else { tidy(number) } }
    }
}

/// Without the noise that binary fractions leave.
fn tidy(number: f64) -> f64 {
    format!("{number:.11e}").parse().unwrap_or(number)
}

fn quantity(text: &str, origin: &Origin) -> Option<(f64, Notation)> {
    let node = Node::new(Value::Text(text.trim().trim_matches(['"', '\'']).into()), origin);
    let bare = |number: f64| {
        (number, if number.fract() == 0.0 && !text.contains('.') { Notation::Whole } else { Notation::Real })
    };
    (values::number(&node).map(bare))
        .or_else(|_| values::share(&node).map(|share| (share, Notation::Share)))
        .or_else(|_| values::rate(&node).map(|rate| (rate, Notation::Rate)))
        .or_else(|_| values::duration(&node).map(|span| (seconds(span), Notation::Duration)))
        .or_else(|_| values::size(&node).map(|size| (size as f64, Notation::Size)))
        .ok()
}

/// A written quantity times `factor`, to four digits. `None` if the text is no quantity, or is 0.
pub(super) fn scaled(node: &Node, factor: f64, is_whole: bool) -> Option<Setting> {
    let (number, notation) = quantity(&node.to_string(), &node.origin).filter(|quantity| quantity.0 != 0.0)?;
    let number = four_digits(number * factor);
    Some(match notation {
        Notation::Whole if !is_whole => Notation::Real.write(number),
        Notation::Share => notation.write(number.min(1.0)),
        _ => notation.write(number),
    })
}

fn four_digits(number: f64) -> f64 {
    format!("{number:.3e}").parse().unwrap_or(number)
}

/// `LO..HI`, with an optional `:STEP`.
#[derive(Clone, Debug)]
pub struct Range {
    pub low: f64,
    pub high: f64,
    step: Option<f64>,
    notation: Notation,
    origin: Origin,
}

impl Range {
    pub fn parse(option: &Override) -> Result<Self, Problem> {
        let origin = &option.origin;
        let malformed =
            || origin.problem("expected a range of numbers").help("write LO..HI, as in 1..32 or 100/s..900/s:100/s");
        let (ends, step) =
            option.value.split_once(':').map_or((&*option.value, None), |(ends, step)| (ends, Some(step)));
        let (low, high) = ends.split_once("..").ok_or_else(malformed)?;
        let parts = [low, high].into_iter().chain(step).map(|part| quantity(part, origin)).collect::<Option<Vec<_>>>();
        let parts = parts.ok_or_else(malformed)?;
        let notation = parts.iter().map(|part| part.1).max().unwrap_or(Notation::Whole);
        let fits = |&(number, written): &(f64, Notation)| match (written, notation) {
            (Notation::Whole | Notation::Real, Notation::Duration) => number == 0.0,
            (Notation::Whole | Notation::Real, Notation::Share) => number < 1.0,
            (Notation::Whole | Notation::Real, _) => true,
            _ => written == notation,
        };
        if !parts.iter().all(fits) {
            return Err(origin.problem("give both ends and the step a unit of the same kind"));
        }
        if parts.iter().any(|part| part.0 != 0.0 && !MAGNITUDES.contains(&part.0)) {
            return Err(origin.problem("each number in a range must be 0, or from 1e-15 to 1e18"));
        }
        let range = Self {
            low: parts[0].0,
            high: parts[1].0,
            step: parts.get(2).map(|part| part.0),
            notation,
            origin: origin.clone(),
        };
        match range.step {
            _ if range.low > range.high => Err(origin.problem("this range ends below its start")),
            Some(0.0) => Err(origin.problem("the step must be above 0")),
            _ => Ok(range),
        }
    }

    pub fn unit(&self) -> Unit {
        self.notation.unit()
    }

    pub fn setting(&self, number: f64) -> Setting {
        self.notation.write(number)
    }

    /// The value a `share` of the way up, on its step or to about four digits. A range of over a hundredfold is spread
    /// by ratio.
    pub fn at_share(&self, share: f64) -> Setting {
        let by_ratio = self.low > 0.0 && self.high > 100.0 * self.low;
        let number = if by_ratio {
            self.low * libm::pow(self.high / self.low, share)
        } else {
            self.low + (self.high - self.low) * share
        };
        let fine =
            libm::pow(10.0, libm::floor(libm::log10(if by_ratio { number } else { self.high - self.low })) - 3.0);
        let rounded = self
            .step
            .map_or((number / fine).round() * fine, |step| self.low + ((number - self.low) / step).round() * step);
        self.setting(tidy(rounded).clamp(self.low, self.high))
    }

    /// The value a `share` of the way up, with every value as likely as any other.
    pub fn evenly(&self, share: f64) -> Setting {
        let step = self.least_step();
        let offset = (self.high - self.low + step) * share;
        let number =
            if step > 0.0 { self.low + (offset / step).floor() * step } else { four_digits(self.low + offset) };
        self.setting(number.clamp(self.low, self.high))
    }

    /// The distance between two of its values, or 0 if they have no gaps.
    pub fn least_step(&self) -> f64 {
        self.step.unwrap_or(if self.notation == Notation::Whole { 1.0 } else { 0.0 })
    }

    fn stepped(&self, step: f64) -> Result<Vec<Setting>, Problem> {
        let steps = ((self.high - self.low) / step + 1e-9).floor();
        if steps >= STEPS_MAX {
            let problem = self.origin.problem(format!("this range has more than the limit of {STEPS_MAX} values"));
            return Err(problem.help("add a larger step, as in 0..100000:1000"));
        }
        Ok(self.settings((0..=steps as u32).map(|index| self.low + f64::from(index) * step)))
    }

    fn settings(&self, numbers: impl Iterator<Item = f64>) -> Vec<Setting> {
        let mut settings: Vec<Setting> = numbers.map(|number| self.setting(number)).collect();
        settings.dedup_by(|a, b| a.text == b.text);
        settings
    }

    /// The values that a search may try: every step, every small whole number, or else every number of three digits.
    pub fn candidates(&self) -> Result<Vec<Setting>, Problem> {
        match self.step {
            Some(step) => self.stepped(step),
            None if self.notation == Notation::Whole && self.high - self.low < STEPS_MAX => self.stepped(1.0),
            None if self.high == self.low => self.stepped(1.0),
            None => {
                let lowest = if self.low > 0.0 { self.low } else { self.high / 1e4 };
                // A narrow range needs more digits to have any values at all.
                let digits = (libm::ceil(libm::log10(self.high / (self.high - self.low))) as u32 + 2).clamp(3, 12);
                let next = |number: &f64| {
                    let step = libm::pow(10.0, libm::floor(libm::log10(*number) + 1e-12) + 1.0 - f64::from(digits));
                    Some(tidy(((number / step + 1e-6).floor() + 1.0) * step))
                };
                let inner = std::iter::successors(Some(lowest.max(self.high / 1e9)), next)
                    .take_while(|number| *number < self.high);
                Ok(self.settings([self.low].into_iter().chain(inner).chain([self.high])))
            }
        }
    }
}

/// The values of a `--vary` option, and their unit.
pub fn sweep_values(option: &Override) -> Result<(Vec<Setting>, Unit), Problem> {
    if option.value.contains("..") && !option.value.contains([',', '{', '[']) {
        let range = Range::parse(option)?;
        let usual = match range.notation {
            Notation::Whole => 1.0,
            _ if range.high == range.low => 1.0,
            _ => (range.high - range.low) / STEPS_USUAL,
        };
        return Ok((range.stepped(range.step.unwrap_or(usual))?, range.unit()));
    }
    // Values that hold commas of their own, such as tables, are TOML.
    let texts: Vec<String> =
        match Node::parse_value(&format!("[{}]", option.value), Position::Verbatim, &option.origin)?.value {
            Value::List(items) => items.iter().map(Node::to_string).collect(),
            _ => option.value.split(',').map(|text| text.trim().into()).collect(),
        };
    if texts.is_empty() || texts.contains(&String::new()) {
        return Err(option
            .origin
            .problem("a value is missing")
            .help("write a list such as 1,10,100, or a range such as 1..32"));
    }
    let notation = texts.iter().filter_map(|text| quantity(text, &option.origin)).map(|quantity| quantity.1).max();
    let setting = |text: String| Setting {
        number: quantity(&text, &option.origin).map_or(f64::NAN, |quantity| quantity.0),
        text,
    };
    Ok((texts.into_iter().map(setting).collect(), notation.map_or(Unit::Count, Notation::unit)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn option(values: &str) -> Override {
        Override::parse("--vary", &format!("x={values}")).unwrap()
    }

    fn texts(settings: Vec<Setting>) -> String {
        settings.iter().map(|setting| &*setting.text).collect::<Vec<_>>().join(" | ")
    }

    #[test]
    fn sweeps_take_lists_and_ranges() {
        let cases = [
            ("10s, 5m,3h", "10s | 5m | 3h"),
            ("1..4", "1 | 2 | 3 | 4"),
            ("100/s..300/s:100/s", "100/s | 200/s | 300/s"),
            ("0..1m:22500ms", "0s | 22.5s | 45s"),
            ("0%..0.3%:0.1%", "0% | 0.1% | 0.2% | 0.3%"),
            ("{ mean = '1s', sd = '2s' }, 0", "{ mean = \"1s\", sd = \"2s\" } | 0"),
        ];
        for (written, expected) in cases {
            assert_eq!(texts(sweep_values(&option(written)).unwrap().0), expected);
        }
        for bad in ["5..1", "1..5s", "1..5:0", "1,,2", "1..1000000", "a..b"] {
            assert!(sweep_values(&option(bad)).is_err(), "{bad}");
        }
    }

    #[test]
    fn searches_resolve_three_digits() {
        let candidates = texts(Range::parse(&option("990ms..10s")).unwrap().candidates().unwrap());
        assert!(candidates.starts_with("990ms | 991ms") && candidates.contains("999ms | 1s | 1.01s"), "{candidates}");
        assert!(candidates.ends_with("9.99s | 10s"));
    }
}
