//! What a figure measures, and how it reads to a person.

/// Results hold times in seconds, rates per second and shares from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Unit {
    Count,
    /// A plain multiple, such as amplification.
    Factor,
    Seconds,
    PerSecond,
    Share,
}

impl Unit {
    /// About three significant digits, with the unit: `12,345`, `1.39`, `7.09ms`, `2m10s`, `280/s`, `99.2%`, `never`.
    pub fn show(self, value: f64) -> String {
        if value.is_nan() {
            return "n/a".into();
        }
        match self {
            Self::Seconds if value.is_infinite() => "never".into(),
            _ if value.is_infinite() => "unlimited".into(),
            Self::Count | Self::Factor => number(value),
            Self::Seconds if value < 0.0 => format!("-{}", span(-value)),
            Self::Seconds => span(value),
            Self::PerSecond => format!("{}/s", number(value)),
            Self::Share => share(value),
        }
    }
}

/// A count of things that cannot be divided, which may be a mean over several runs. Some never reads as none.
pub fn whole(count: f64) -> String {
    if 0.0 < count && count < 0.5 { "<1".into() } else { Unit::Count.show(count.round()) }
}

fn number(value: f64) -> String {
    if value.abs() >= 99.95 {
        let sign = if value < 0.0 { "-" } else { "" };
        return format!("{sign}{}", indicatif::HumanCount(value.abs().round() as u64));
    }
    if value == 0.0 {
        return "0".into();
    }
    decimals(value, (2.0 - libm::floor(libm::log10(value.abs()))).min(12.0) as usize)
}

fn decimals(value: f64, places: usize) -> String {
    format!("{value:.places$}").trim_end_matches('0').trim_end_matches('.').into()
}

/// A share just short of the whole keeps the digits that show it: 99.998% must not read as 100%.
fn share(value: f64) -> String {
    if value > 0.999 && value < 1.0 {
        return format!("{}%", decimals(value * 100.0, -libm::floor(libm::log10((1.0 - value) * 100.0)) as usize));
    }
    format!("{}%", number(value * 100.0))
}

fn span(seconds: f64) -> String {
    let two_units = |total: u64, base: u64, large: &str, small: &str| match total % base {
        0 => format!("{}{large}", total / base),
        rest => format!("{}{large}{rest}{small}", total / base),
    };
    match seconds {
        0.0 => "0s".into(),
        ..0.0009995 => format!("{}us", number(seconds * 1e6)),
        ..0.9995 => format!("{}ms", number(seconds * 1e3)),
        ..59.95 => format!("{}s", number(seconds)),
        ..3599.5 => two_units(seconds.round() as u64, 60, "m", "s"),
        ..172_800.0 => two_units((seconds / 60.0).round() as u64, 60, "h", "m"),
        _ => two_units((seconds / 3600.0).round() as u64, 24, "d", "h"),
    }
}

/// A share to a tenth of a percent, for a figure that has no more to say.
pub fn rough_share(value: f64) -> String {
    Unit::Share.show((value * 1000.0).round() / 1000.0)
}

/// A moment in seconds, to the second however long the run is: `10h1m5s`.
pub fn show_moment(moment: f64) -> String {
    let whole = moment.round() as u64;
    match whole {
        ..3600 => Unit::Seconds.show(moment),
        _ => [(whole / 3600, "h"), (whole / 60 % 60, "m"), (whole % 60, "s")]
            .iter()
            .filter(|part| part.0 > 0)
            .map(|(count, unit)| format!("{count}{unit}"))
            .collect(),
    }
}

/// A simulated moment or span, as [`Unit::show`] writes it.
pub fn show_time(time: crate::base::time::Time) -> String {
    Unit::Seconds.show(if time == crate::base::time::NEVER { f64::INFINITY } else { crate::base::time::seconds(time) })
}

#[cfg(test)]
mod tests {
    use super::Unit::*;

    #[test]
    fn figures_read_naturally() {
        let cases = [
            (Count, 1234567.0, "1,234,567"),
            (Count, 20.0, "20"),
            (Factor, 1.3912, "1.39"),
            (Seconds, 0.007087, "7.09ms"),
            (Seconds, 130.0, "2m10s"),
            (Seconds, 17140.0, "4h46m"),
            (Seconds, f64::INFINITY, "never"),
            (PerSecond, 280.4, "280/s"),
            (Share, 0.99998, "99.998%"),
            (Share, 1.0, "100%"),
            (Share, f64::NAN, "n/a"),
        ];
        for (unit, value, text) in cases {
            assert_eq!(unit.show(value), text);
        }
    }
}
