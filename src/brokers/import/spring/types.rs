//! The types of a property's value, as Spring reads them.

use std::time::Duration;

/// What a value must be, and how to read it.
pub type PropertyType<T> = (&'static str, fn(&str) -> Option<T>);

pub const TEXT: PropertyType<String> = ("text", |text| Some(text.into()));
/// In lower case, with hyphens.
pub const WORD: PropertyType<String> = ("text", |text| Some(text.to_lowercase().replace('_', "-")));
pub const COUNT: PropertyType<i64> = ("a bare whole number", |text| text.parse::<u32>().ok().map(i64::from));
pub const NUMBER: PropertyType<f64> = ("a number", |text| text.parse().ok().filter(|number: &f64| number.is_finite()));
pub const FLAG: PropertyType<bool> = ("true or false", |text| match &*text.to_lowercase() {
    "true" | "on" | "yes" | "1" => Some(true),
    "false" | "off" | "no" | "0" => Some(false),
    _ => None,
});
pub const TIME: PropertyType<Duration> = ("a time such as 1000, 1000ms or 1s", |text| match text.parse() {
    Ok(millis) => Some(Duration::from_millis(millis)),
    Err(_) if text.starts_with(['p', 'P']) => text.parse::<jiff::SignedDuration>().ok()?.try_into().ok(),
    Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
});
/// To Spring, a kilobyte has 1,024 bytes.
pub const BYTES: PropertyType<i64> = ("a size such as 16384 or 16KB", |text| {
    let binary = text.to_uppercase().replace("KB", "KiB").replace("MB", "MiB").replace("GB", "GiB");
    binary.parse::<bytesize::ByteSize>().ok()?.as_u64().try_into().ok()
});

/// A count of tries. One that no run could reach, such as Java's greatest `int`, means for ever.
pub fn attempts(count: i64) -> toml_edit::Value {
    if count > u16::MAX.into() { "unlimited".into() } else { count.max(1).into() }
}
