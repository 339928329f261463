//! Signals as Docker reads them: `SIGTERM`, `term`, `15` or `SIGRTMIN+3`.

use anyhow::{Context, Result};

const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT \
    CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

/// As the C library numbers them.
const REAL_TIME: [(&str, i8); 2] = [("RTMIN", 34), ("RTMAX", 64)];

pub fn parse(text: &str) -> Result<u8> {
    let upper = text.to_ascii_uppercase();
    let name = upper.strip_prefix("SIG").unwrap_or(&upper);
    let named =
        || NAMES.split(' ').zip(1..).find(|(known, _)| *known == name).map(|(_, number)| number);
    let real_time = || {
        REAL_TIME.iter().find_map(|&(base, number)| match name.strip_prefix(base)? {
            "" => Some(number),
            offset => number.checked_add(offset.parse().ok()?).filter(|number| *number >= 34),
        })
    };
    let number = text.parse().ok().or_else(named).or_else(real_time);
    let number = number.filter(|number| (1..=64).contains(number)).map(i8::unsigned_abs);
    number.with_context(|| format!("{text:?} is no signal; expected one such as TERM or 15"))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_signal_has_many_spellings() {
        let spellings = ["15", "term", "SIGTERM", "SIGSYS", "SIGRTMIN+3", "RTMAX-1"];
        assert_eq!(spellings.map(|text| parse(text).unwrap()), [15, 15, 15, 31, 37, 63]);
        for text in ["", "0", "65", "-9", "SIG", "RTMAX+1", "RTMIN-1"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
