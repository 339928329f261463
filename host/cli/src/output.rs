//! Printing that does not panic when the reader has gone.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    /// For people
    #[default]
    Table,
    /// One JSON object on each line
    Json,
}

/// The flags of a command that lists things by name.
#[derive(clap::Args)]
pub struct Listing {
    /// Print only names
    #[arg(short, long, conflicts_with = "format")]
    pub quiet: bool,
    /// How to print the list
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

/// Standard output is a broken pipe, which ends the command without a message.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct NobodyReads;

pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(NobodyReads.into()),
        result => result.context("cannot write to standard output"),
    }
}

pub fn line(text: impl Display) -> Result<()> {
    write(format!("{text}\n").as_bytes())
}

/// Prints aligned columns.
pub fn table<const N: usize>(rows: &[[String; N]]) -> Result<()> {
    let widths: [_; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}   "));
        line(cells.collect::<String>().trim_end())
    })
}

/// Says something of our own on standard error, in one write.
pub fn warn(text: impl Display) {
    let _ = io::stderr().write_all(format!("bulkhead: {text}\n").as_bytes());
}
