//! Walking through a tar stream.

use std::io::{self, Read, Seek};
use std::mem;

use tar::{GnuExtSparseHeader, Header};

use super::BLOCK;
use super::header::{self, Entry, Field, Kind};
use super::pax::{Extensions, PaxSparse};
use super::sparse::{self, Contents, Run, TextMap};
use crate::ArchiveError;
use crate::limits::MAX_EXTENSION;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Only the block of zeros at the end shows that nothing is missing.
    Marked,
    /// For layers, which a digest vouches for. Some tools stop at the last file's last byte.
    MayBeAbrupt,
}

/// Reading from it gives the contents of the latest entry, with holes as zeros.
pub struct TarReader<R> {
    source: R,
    ending: Ending,
    /// Offsets in the archive: of the next byte, the latest header, and the end of its data.
    position: u64,
    header_start: u64,
    data_end: u64,
    contents: Contents,
}

impl<R: Read> TarReader<R> {
    pub fn new(source: R, ending: Ending) -> Self {
        let contents = Contents::default();
        Self { source, ending, position: 0, header_start: 0, data_end: 0, contents }
    }

    pub fn next_entry(&mut self) -> Result<Option<Entry>, ArchiveError> {
        let mut extensions = Extensions::default();
        let mut extension_bytes = None;
        loop {
            let Some(header) = self.next_header()? else {
                return extension_bytes.map_or(Ok(None), |_| Err(ArchiveError::Truncated));
            };
            let flag = header.as_old().linkflag[0];
            if !matches!(flag, b'x' | b'L' | b'K' | b'g' | b'V') {
                return self.begin_entry(&header, extensions).map(Some);
            }
            let size = header::number(&header.as_old().size, "size").map_err(self.corrupt())?;
            self.expect_data(size)?;
            if matches!(flag, b'g' | b'V') {
                // Docker ignores global headers too. A volume label is not a file.
                continue;
            }
            let total = extension_bytes.insert(size.saturating_add(extension_bytes.unwrap_or(0)));
            self.check_extension(*total)?;
            let mut data = vec![0; size as usize];
            self.read_stored(&mut data)?;
            match flag {
                b'L' => extensions.path = Some(header::until_nul(&data).to_vec()),
                b'K' => extensions.target = Some(header::until_nul(&data).to_vec()),
                _ => extensions.add_records(&data).ok_or("PAX header").map_err(self.corrupt())?,
            }
        }
    }

    /// Passes over the hole that reading has come to, and returns its length: zero if there is none.
    pub fn skip_hole(&mut self) -> u64 {
        let Run::Hole(length) = self.contents.next_run() else { return 0 };
        self.contents.advance(length);
        length
    }

    fn next_header(&mut self) -> Result<Option<Header>, ArchiveError> {
        self.contents = Contents::default();
        self.header_start = self.data_end.next_multiple_of(BLOCK);
        let mut rest = self.source.by_ref().take(self.header_start - self.position);
        self.position += io::copy(&mut rest, &mut io::sink())?;
        let mut block = Vec::with_capacity(BLOCK as usize);
        self.position += self.source.by_ref().take(BLOCK).read_to_end(&mut block)? as u64;

        let first = self.header_start == 0;
        if block.is_empty() && self.position >= self.data_end && self.ending == Ending::MayBeAbrupt
        {
            return Ok(None);
        }
        if block.len() < BLOCK as usize {
            return Err(if first { ArchiveError::NotTar } else { ArchiveError::Truncated });
        }
        if block.iter().all(|&byte| byte == 0) {
            return self.check_end().map(|()| None);
        }
        let header = Header::from_byte_slice(&block);
        if !header::checksum_matches(header) {
            return Err(if first { ArchiveError::NotTar } else { self.corrupt()("header") });
        }
        Ok(Some(header.clone()))
    }

    /// Two blocks of zeros end an archive. One that is followed by more is a wiped header.
    fn check_end(&mut self) -> Result<(), ArchiveError> {
        let mut block = Vec::new();
        self.source.by_ref().take(BLOCK).read_to_end(&mut block)?;
        if block.iter().all(|&byte| byte == 0) { Ok(()) } else { Err(self.corrupt()("header")) }
    }

    fn begin_entry(
        &mut self,
        header: &Header,
        mut more: Extensions,
    ) -> Result<Entry, ArchiveError> {
        let pax = mem::take(&mut more.sparse);
        let mut entry = header::decode(header, more).map_err(self.corrupt())?;
        let Kind::File { size } = &mut entry.kind else {
            // Other types have no data, whatever their size field says.
            self.expect_data(0)?;
            return Ok(entry);
        };
        let gnu = self.read_gnu_map(header)?;
        self.expect_data(*size)?;
        let map;
        (*size, map) = match (gnu, pax) {
            (Some(gnu), _) => gnu,
            (_, PaxSparse { size: Some(size), map_in_data: true, .. }) => {
                (size, self.read_text_map()?)
            }
            (_, PaxSparse { size: Some(size), map, .. }) => (size, map),
            _ => (*size, vec![0, *size]),
        };
        let stored = self.data_end.checked_sub(self.position);
        let contents = stored.and_then(|stored| Contents::new(*size, &map, stored));
        self.contents = contents.ok_or(sparse::FIELD).map_err(self.corrupt())?;
        Ok(entry)
    }

    /// Gives the file's real size too.
    fn read_gnu_map(&mut self, header: &Header) -> Result<Option<(u64, Vec<u64>)>, ArchiveError> {
        if !header.entry_type().is_gnu_sparse() {
            return Ok(None);
        }
        let gnu = header.as_gnu().ok_or(sparse::FIELD).map_err(self.corrupt())?;
        let mut map = Vec::new();
        sparse::add_gnu_entries(&mut map, &gnu.sparse).map_err(self.corrupt())?;
        let mut extended = gnu.is_extended();
        while extended {
            let mut block = GnuExtSparseHeader::new();
            self.read_stored(block.as_mut_bytes())?;
            self.check_extension(self.position - self.header_start)?;
            sparse::add_gnu_entries(&mut map, block.sparse()).map_err(self.corrupt())?;
            extended = block.is_extended();
        }
        Ok(Some((header::number(&gnu.realsize, sparse::FIELD).map_err(self.corrupt())?, map)))
    }

    fn read_text_map(&mut self) -> Result<Vec<u64>, ArchiveError> {
        let (mut text, mut block) = (TextMap::default(), [0; BLOCK as usize]);
        loop {
            self.read_stored(&mut block)?;
            self.check_extension(self.position - self.header_start)?;
            if let Some(map) = text.add_block(&block).map_err(self.corrupt())? {
                return Ok(map);
            }
        }
    }

    fn expect_data(&mut self, size: u64) -> Result<(), ArchiveError> {
        let end = self.position.checked_add(size).filter(|&end| i64::try_from(end).is_ok());
        self.data_end = end.ok_or("size").map_err(self.corrupt())?;
        Ok(())
    }

    fn read_stored(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        self.position += buffer.len() as u64;
        self.source.read_exact(buffer)
    }

    fn check_extension(&self, size: u64) -> Result<(), ArchiveError> {
        let too_large = ArchiveError::OversizedExtension(self.header_start);
        if size > MAX_EXTENSION { Err(too_large) } else { Ok(()) }
    }

    fn corrupt(&self) -> impl Fn(Field) -> ArchiveError + use<R> {
        let offset = self.header_start;
        move |field| ArchiveError::Corrupt { offset, field }
    }
}

impl<R: Read + Seek> TarReader<R> {
    /// Seeks past the latest entry's data, and says where in the archive that lies.
    pub fn skip_contents(&mut self) -> io::Result<std::ops::Range<u64>> {
        let range = self.position..self.data_end;
        self.source.seek(io::SeekFrom::Start(range.end))?;
        (self.position, self.contents) = (range.end, Contents::default());
        Ok(range)
    }
}

impl<R: Read> Read for TarReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let run = self.contents.next_run();
        let (Run::Stored(length) | Run::Hole(length)) = run;
        let count = length.min(buffer.len() as u64) as usize;
        match run {
            Run::Stored(_) => self.read_stored(&mut buffer[..count])?,
            Run::Hole(_) => buffer[..count].fill(0),
        }
        self.contents.advance(count as u64);
        Ok(count)
    }
}
