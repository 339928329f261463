//! Reads a tar that a tenant made. Nothing in it is believed.

use std::cell::Cell;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use tar::{Archive, EntryType};

/// The `tar` crate holds an entry's long names and extensions in memory, however large they are.
const MAX_HEADERS: u64 = 1 << 20;
const MAX_PATH: usize = 4095;

pub struct Entries<R: Read> {
    archive: Archive<Rationed<R>>,
    ration: Rc<Cell<u64>>,
}

pub struct Entry<'a> {
    /// Below the file that was asked for, which itself has the empty path. It holds no `..`.
    pub path: PathBuf,
    pub kind: EntryType,
    /// A symbolic link's text, or for a hard link another entry's `path`.
    pub link: PathBuf,
    pub header: tar::Header,
    pub size: u64,
    pub contents: &'a mut dyn Read,
}

impl<R: Read> Entries<R> {
    pub fn new(source: R) -> Self {
        let ration = Rc::new(Cell::new(MAX_HEADERS));
        Self { archive: Archive::new(Rationed { source, ration: ration.clone() }), ration }
    }

    /// The first entry, and no other, is the file that was asked for.
    pub fn each(mut self, mut take: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let mut is_first = true;
        for entry in self.archive.entries()? {
            let mut entry = entry.map_err(garbled)?;
            let (path, header) = (confine(&entry.path()?)?, entry.header().clone());
            ensure!(
                path.as_os_str().is_empty() == is_first,
                "the archive has {path:?} out of place"
            );
            let (kind, size) = (header.entry_type(), entry.size());
            let link = entry.link_name()?.unwrap_or_default();
            let link = if kind.is_hard_link() { confine(&link)? } else { link.into_owned() };

            self.ration.set(u64::MAX);
            let mut contents = Whole { source: &mut entry, left: size };
            let shown = Path::new(".").join(&path);
            take(Entry { path, kind, link, header, size, contents: &mut contents })
                .with_context(|| format!("at {shown:?}"))?;
            io::copy(&mut contents, &mut io::sink())?;
            self.ration.set(MAX_HEADERS);
            is_first = false;
        }
        ensure!(!is_first, "the archive is empty");
        Ok(())
    }
}

/// The crate's messages quote the archive.
fn garbled(error: io::Error) -> anyhow::Error {
    anyhow::anyhow!("the archive is malformed: {}", error.to_string().escape_debug())
}

fn confine(path: &Path) -> Result<PathBuf> {
    ensure!(path.as_os_str().len() <= MAX_PATH, "the archive has a path of over {MAX_PATH} bytes");
    let parts = path.components().filter(|part| *part != Component::CurDir);
    let parts = parts.map(|part| match part {
        Component::Normal(name) => Ok(name),
        _ => bail!("the archive's {path:?} leads outside the destination"),
    });
    parts.collect()
}

struct Rationed<R> {
    source: R,
    ration: Rc<Cell<u64>>,
}

impl<R: Read> Read for Rationed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        let left = self.ration.get().checked_sub(count as u64);
        self.ration.set(left.ok_or_else(|| io::Error::other("an entry's headers are too long"))?);
        Ok(count)
    }
}

/// Fails where the crate would pass a file that was cut short as whole.
struct Whole<R> {
    source: R,
    left: u64,
}

impl<R: Read> Read for Whole<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        if count == 0 && self.left > 0 && !buffer.is_empty() {
            return Err(io::Error::other("the archive ends early"));
        }
        self.left = self.left.saturating_sub(count as u64);
        Ok(count)
    }
}
