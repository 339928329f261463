//! Sizes as Docker reads them: `512m`, `1.5g`, `2GiB`. Every unit is a power of 1024.

pub fn parse(text: &str) -> Result<u64, &'static str> {
    const EXPECTED: &str = "expected a size such as 512m or 2g";
    let text = text.to_ascii_lowercase();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number: f64 = text[..text.len() - unit.len()].parse().map_err(|_| EXPECTED)?;
    let shift = match unit {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return Err(EXPECTED),
    };
    Ok((number * (1u64 << shift) as f64) as u64)
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn units_are_binary_in_any_spelling() {
        for text in ["1610612736", "1536m", "1536MB", "1.5g", "1.5GiB"] {
            assert_eq!(parse(text), Ok(3 << 29), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "g", "-1g", "1.2.3m", "1e9", "2 gigs"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
