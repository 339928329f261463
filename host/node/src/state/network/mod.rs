//! Networks, and what a compartment is granted on one.

mod access;
mod allowance;
mod catalog;
mod definition;
mod publication;
#[cfg(test)]
mod tests;

pub use access::{Access, Endpoint, cannot_join};
pub use allowance::Allowance;
pub use catalog::Blueprint;
pub use definition::{NAT, Network, Selection};
pub use publication::{Binding, Publication};

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Tcp,
    Udp,
}

impl Protocol {
    /// Takes a final `/tcp` or `/udp` off. A slash before a digit is a subnet's, and stays.
    pub fn split_off(text: &str) -> Result<(&str, Option<Self>)> {
        let Some((rest, name)) = text.rsplit_once('/') else { return Ok((text, None)) };
        match name.to_ascii_lowercase().as_str() {
            "tcp" => Ok((rest, Some(Self::Tcp))),
            "udp" => Ok((rest, Some(Self::Udp))),
            _ if name.starts_with(|first: char| first.is_ascii_digit()) => Ok((text, None)),
            _ => bail!("{name:?} is no protocol; expected tcp or udp"),
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if *self == Self::Tcp { "tcp" } else { "udp" })
    }
}

/// One port or a range. It is not empty, and does not hold zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ports {
    pub first: u16,
    pub last: u16,
}

impl Ports {
    pub fn one(port: u16) -> Self {
        Self { first: port, last: port }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let port = |text: &str| {
            let is_plain = text.bytes().all(|byte| byte.is_ascii_digit());
            (text.parse().ok().filter(|&port: &u16| is_plain && port != 0))
                .with_context(|| format!("{text:?} is no port; expected 1 to 65535"))
        };
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (first, last) = (port(first)?, port(last)?);
        ensure!(first <= last, "the range {text} ends before it starts");
        Ok(Self { first, last })
    }

    pub fn each(self) -> std::ops::RangeInclusive<u16> {
        self.first..=self.last
    }
}

impl fmt::Display for Ports {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.first == self.last {
            true => write!(formatter, "{}", self.first),
            false => write!(formatter, "{}-{}", self.first, self.last),
        }
    }
}

/// A name that passes can be looked up, and is safe on a terminal.
pub fn check_domain_name(name: &str) -> Result<()> {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    // What ends in a number is a mistyped address.
    let ends_in_number =
        name.rsplit('.').next().is_some_and(|last| last.bytes().all(|byte| byte.is_ascii_digit()));
    ensure!(
        name.len() <= 253 && name.split('.').all(is_label) && !ends_in_number,
        "{name:?} is not a valid name or address"
    );
    Ok(())
}
