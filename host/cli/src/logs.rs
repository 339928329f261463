//! `logs`: a compartment's output, from the daemon while it runs and from the disk afterwards.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Reply, Request, Stream};
use bulkhead_node::state::log::{Cursor, Entry, Log};
use bulkhead_node::state::{Folder, Status};
use bulkhead_node::text::Lines;
use rustix::io::Errno;
use rustix::stdio::{stderr, stdout};

use crate::attach::write_all;
use crate::output::NobodyReads;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    flags: LogFlags,
    compartment: String,
}

#[derive(clap::Args)]
pub struct LogFlags {
    /// Go on printing, for as long as more can come
    #[arg(short, long)]
    pub follow: bool,
    /// Print only this many of the last lines
    #[arg(short = 'n', long, value_name = "COUNT|all", default_value = "all", value_parser = count)]
    tail: usize,
}

fn count(text: &str) -> Result<usize> {
    if text == "all" { Ok(usize::MAX) } else { text.parse().ok().context("expected a count") }
}

pub fn print(home: &Home, Options { flags, compartment }: &Options) -> Result<()> {
    let record = client::find(home, compartment)?;
    let request = Request::Logs { id: record.id.clone(), follow: flags.follow };
    let log = Log::open(&record.spec, &Folder::of(home, &record.id));
    flags.print(home, (record.state.status != Status::Exited).then_some(request), &log)
}

impl LogFlags {
    /// Asks the daemon, if there is one and a request for it, and otherwise reads `log`.
    pub fn print(&self, home: &Home, request: Option<Request>, log: &Log) -> Result<()> {
        let tail = (self.tail != usize::MAX).then(|| Tail { wanted: self.tail, ..Tail::default() });
        let mut printer = Printer { tail, diagnostics: Lines::default() };
        if let Some(request) = request
            && relay(home, &request, &mut printer)?
        {
            return Ok(());
        }
        let mut cursor = Cursor::default();
        loop {
            let entries = log.read(&mut cursor).context("cannot read the log")?;
            if entries.is_empty() {
                return printer.catch_up();
            }
            entries.into_iter().try_for_each(|entry| printer.take(entry))?;
        }
    }
}

/// Returns false, having printed nothing, if the compartment has ended meanwhile.
fn relay(home: &Home, request: &Request, printer: &mut Printer) -> Result<bool> {
    let Some(mut connection) = client::connect(home)? else { return Ok(false) };
    let mut reply = connection.request(request)?;
    let was_live = reply != Reply::Done;
    loop {
        match reply {
            Reply::Output(stream, bytes) => printer.take((stream, bytes))?,
            Reply::CaughtUp => printer.catch_up()?,
            _ => return Ok(was_live),
        }
        reply = connection.receive()?;
    }
}

struct Printer {
    /// Holds the past back, until its end is known.
    tail: Option<Tail>,
    diagnostics: Lines,
}

impl Printer {
    fn take(&mut self, (stream, bytes): Entry) -> Result<()> {
        let written = match (&mut self.tail, stream) {
            (Some(tail), _) => {
                tail.push(stream, &bytes);
                Ok(())
            }
            (None, Stream::Stdout) => write_all(stdout(), &bytes),
            (None, Stream::Stderr) => write_all(stderr(), &bytes),
            (None, Stream::Diagnostics) => {
                write_all(stderr(), self.diagnostics.push(&bytes).as_bytes())
            }
        };
        match written {
            Err(Errno::PIPE) => Err(NobodyReads.into()),
            written => written.context("cannot write the log out"),
        }
    }

    fn catch_up(&mut self) -> Result<()> {
        self.tail
            .take()
            .into_iter()
            .flat_map(|tail| tail.lines)
            .try_for_each(|line| self.take(line))
    }
}

/// The last lines so far. The log's own limit bounds it.
#[derive(Default)]
struct Tail {
    wanted: usize,
    lines: VecDeque<Entry>,
}

impl Tail {
    fn push(&mut self, stream: Stream, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            match self.lines.back_mut() {
                Some((last, line)) if *last == stream && !line.ends_with(b"\n") => {
                    line.extend(piece)
                }
                _ => self.lines.push_back((stream, piece.to_vec())),
            }
            if self.lines.len() > self.wanted {
                self.lines.pop_front();
            }
        }
    }
}
