//! What a Space with one Memory should do, page by page. A page's contents are its first word.

use std::collections::BTreeMap;
use std::ops::Range;

use super::prelude::*;

pub const FILE_PAGES: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    /// A page of the Memory, and whether it is shared.
    pub source: Option<(u64, bool)>,
    pub protection: Protection,
    pub tag: u64,
}

impl Entry {
    fn after(self, pages: u64) -> Entry {
        Entry { source: self.source.map(|(page, shared)| (page + pages, shared)), ..self }
    }
}

pub struct Model {
    entries: BTreeMap<u64, Entry>,
    private: BTreeMap<u64, u64>,
    file: Vec<u64>,
}

impl Model {
    pub fn new() -> Model {
        Model { entries: [].into(), private: [].into(), file: (1..=FILE_PAGES).collect() }
    }

    /// A Memory that holds what a new model's does.
    pub fn create_file(&Rig { main, budget, .. }: &Rig) -> u64 {
        let file = main.must(MemoryCreate, &[budget, FILE_PAGES * PAGE, LOCAL]);
        for page in 0..FILE_PAGES {
            main.must(MemoryWrite, &[file, page * PAGE, main.put(page + 1).unwrap(), 8]);
        }
        file
    }

    /// How many pages there are from this one to the end of its mapping.
    pub fn run_from(&self, page: u64) -> u64 {
        let Some(first) = self.entries.get(&page) else { return 0 };
        (1..).find(|&on| self.entries.get(&(page + on)) != Some(&first.after(on))).unwrap()
    }

    pub fn going_on_from(&self, page: u64, from_end: bool) -> Result<Entry, Error> {
        let entry = self.entries.get(&page).ok_or(Error::Unmapped)?;
        Ok(entry.after(if from_end { self.run_from(page) } else { 0 }))
    }

    /// As `SpaceQuery` gives them: joined wherever they can be, and with an offset even for zeroes.
    pub fn mappings(&self) -> Vec<(u64, u64, Entry)> {
        let starts = self.entries.iter().filter(|&(page, _)| self.run_from(page - 1) < 2);
        let told = |entry: &Entry| Entry { source: entry.source.or(Some((0, false))), ..*entry };
        starts.map(|(&page, entry)| (page, self.run_from(page), told(entry))).collect()
    }

    pub fn map(&mut self, pages: Range<u64>, how: MapFlags, entry: Entry) -> Result<u64, Error> {
        let count = pages.end - pages.start;
        let is_free = |&start: &u64| self.entries.range(start..start + count).next().is_none();
        let start = match how {
            MapFlags::REPLACE => pages.start,
            MapFlags::EXACT => Some(pages.start).filter(is_free).ok_or(Error::Occupied)?,
            _ => (1..=pages.start - count).rev().find(is_free).unwrap(),
        };
        self.discard(start..start + count);
        self.entries.extend((0..count).map(|on| (start + on, entry.after(on))));
        Ok(start)
    }

    pub fn unmap(&mut self, pages: Range<u64>) -> u64 {
        self.entries.retain(|page, _| !pages.contains(page));
        self.discard(pages)
    }

    pub fn discard(&mut self, pages: Range<u64>) -> u64 {
        self.private.retain(|page, _| !pages.contains(page));
        0
    }

    pub fn protect(&mut self, pages: Range<u64>, protection: Protection) -> Result<u64, Error> {
        for page in pages {
            self.entries.get_mut(&page).ok_or(Error::Unmapped)?.protection = protection;
        }
        Ok(0)
    }

    pub fn move_pages(&mut self, pages: Range<u64>, destination: u64) -> u64 {
        for (from, to) in pages.zip(destination..) {
            self.private.remove(&from).map(|value| self.private.insert(to, value));
        }
        0
    }

    fn reach(&self, page: u64, needed: Protection) -> Result<Option<(u64, bool)>, Error> {
        match self.entries.get(&page).ok_or(Error::Unmapped)? {
            entry if !entry.protection.contains(needed) => Err(Error::Denied),
            Entry { source: Some((FILE_PAGES.., _)), .. } => Err(Error::OutOfRange),
            entry => Ok(entry.source),
        }
    }

    pub fn load(&self, page: u64) -> Result<u64, Error> {
        let source = self.reach(page, Protection::READ)?;
        let unwritten = source.map_or(0, |(page, _)| self.file[page as usize]);
        Ok(self.private.get(&page).copied().unwrap_or(unwritten))
    }

    pub fn store(&mut self, page: u64, value: u64) -> Result<(), Error> {
        match self.reach(page, Protection::WRITE)? {
            Some((page, true)) => self.file[page as usize] = value,
            _ => _ = self.private.insert(page, value),
        }
        Ok(())
    }
}
