//! Rates. Tools disagree on what `10m` and `10mbps` mean, so a unit must say bits or bytes.

use std::ops::RangeInclusive;

const BYTES_A_SECOND: RangeInclusive<f64> = 1e3..=125e9;

/// Returns bytes a second, or zero for no limit.
pub fn parse(text: &str) -> Result<u64, &'static str> {
    const EXPECTED: &str = "expected a rate in kbit, mbit or gbit, or in kB/s, MB/s, GB/s, KiB/s, \
                            MiB/s or GiB/s, such as 10mbit";
    if text == "0" {
        return Ok(0);
    }
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number: f64 = text[..text.len() - unit.len()].parse().map_err(|_| EXPECTED)?;
    let unit = unit.strip_suffix("/s").unwrap_or(unit);
    let (multiple, bytes) = match unit.strip_suffix('B') {
        Some(multiple) => (multiple, 1.0),
        None => (unit.strip_suffix("bit").ok_or(EXPECTED)?, 0.125),
    };
    let multiple = match multiple.to_ascii_lowercase().as_str() {
        "" => 1,
        "k" => 1_000,
        "m" => 1_000_000,
        "g" => 1_000_000_000,
        "ki" => 1 << 10,
        "mi" => 1 << 20,
        "gi" => 1 << 30,
        _ => return Err(EXPECTED),
    };
    let rate = (number * f64::from(multiple) * bytes).round();
    BYTES_A_SECOND.contains(&rate).then_some(rate as u64).ok_or("the range is 8kbit to 1000gbit")
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn units_are_decimal_unless_they_say_otherwise() {
        for text in ["10mbit", "10Mbit/s", "10000kbit", "0.01gbit", "1.25MB/s", "1250kB"] {
            assert_eq!(parse(text), Ok(1_250_000), "{text}");
        }
        assert_eq!(parse("1MiB/s"), Ok(1 << 20));
    }

    #[test]
    fn what_could_be_bits_or_bytes_is_refused() {
        for text in ["", "10000", "10m", "10mb", "10Mb/s", "10mbps", "mbit", "1bit", "9999gbit"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
