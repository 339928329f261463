//! The text of a file.

use alloc::vec::Vec;
use core::fmt;

use bulkhead_base::{Errno, Result};

/// A program decides how long some of these get, so running out of memory is an error.
#[derive(Default)]
pub struct Text(pub Vec<u8>);

impl Text {
    pub fn of(arguments: fmt::Arguments) -> Result<Vec<u8>> {
        let mut text = Text::default();
        text.write_fmt(arguments).map(|()| text.0)
    }

    pub fn line(value: &dyn fmt::Display) -> Result<Vec<u8>> {
        Text::of(format_args!("{value}\n"))
    }

    /// Lines of the form `name value`.
    pub fn counters(counters: &[(&str, u64)]) -> Result<Vec<u8>> {
        let mut text = Text::default();
        counters.iter().try_for_each(|(name, value)| writeln!(text, "{name} {value}"))?;
        Ok(text.0)
    }

    /// Lines in the form of `meminfo`'s, from sizes in bytes. `smaps` has some twenty for each mapping,
    /// which is too many for `write!`.
    pub fn push_sizes(&mut self, sizes: &[(&str, u64)]) -> Result<()> {
        const NUMBER_END: usize = 24;
        for (name, bytes) in sizes {
            let (mut rest, mut left) = (*b"                         kB\n", bytes >> 10);
            let digits = left.checked_ilog10().unwrap_or(0) as usize + 1;
            for place in rest[NUMBER_END - digits..NUMBER_END].iter_mut().rev() {
                (*place, left) = (b'0' + (left % 10) as u8, left / 10);
            }
            self.push(name.as_bytes())?;
            self.push(&rest[name.len().min(NUMBER_END - digits - 1)..])?;
        }
        Ok(())
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.try_reserve(bytes.len())?;
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    /// So that a name cannot pass for a line of its own.
    pub fn push_escaped(&mut self, name: &[u8], newline: &[u8]) -> Result<()> {
        name.chunks(1).try_for_each(|byte| self.push(if byte == b"\n" { newline } else { byte }))
    }

    /// `write!` calls this.
    pub fn write_fmt(&mut self, arguments: fmt::Arguments) -> Result<()> {
        fmt::write(self, arguments).map_err(|_| Errno::ENOMEM)
    }
}

impl fmt::Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes()).map_err(|_| fmt::Error)
    }
}

/// A set of CPUs, written as `0-2,5`.
pub struct CpuList(pub u64);

impl fmt::Display for CpuList {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (mut left, mut separator) = (self.0, "");
        while left != 0 {
            let first = left.trailing_zeros();
            let last = first + (left >> first).trailing_ones() - 1;
            write!(out, "{separator}{first}")?;
            if last > first {
                write!(out, "-{last}")?;
            }
            (left, separator) = (left & !(u64::MAX >> (63 - last)), ",");
        }
        Ok(())
    }
}

/// A set of CPUs, written in hexadecimal words of 32.
pub struct CpuMask(pub u64);

impl fmt::Display for CpuMask {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self.0 >> 32, self.0 as u32) {
            (0, low) => write!(out, "{low:x}"),
            (high, low) => write!(out, "{high:x},{low:08x}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_line_up_until_they_are_too_long_to() {
        let mut text = Text::default();
        text.push_sizes(&[
            ("Rss:", 0),
            ("Private_Hugetlb:", 12 << 10),
            ("KernelPageSize:", 1 << 50),
        ])
        .unwrap();
        let lines = [
            "Rss:                   0 kB",
            "Private_Hugetlb:      12 kB",
            "KernelPageSize: 1099511627776 kB",
        ];
        assert_eq!(str::from_utf8(&text.0).unwrap().lines().collect::<Vec<_>>(), lines);
    }

    #[test]
    fn sets_of_cpus_are_written_as_ranges_and_as_words() {
        let lists = [0, 0b1, 0b10_0111, 1 << 63, u64::MAX].map(|set| CpuList(set).to_string());
        assert_eq!(lists, ["", "0", "0-2,5", "63", "0-63"]);
        assert_eq!([3, 1 << 32 | 1].map(|set| CpuMask(set).to_string()), ["3", "1,00000001"]);
    }
}
