//! Moves a compartment's changed files between the node and the disk.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bulkhead_abi::channel::{Lane, MAX_PAYLOAD};
use bulkhead_abi::launch::OrderKind;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use super::Compartment;
use crate::daemon::link::Link;
use crate::daemon::news::News;
use crate::protocol::{Input, Stream};
use crate::state::{self, Exit};
use crate::text::Complaint;

/// A transfer may take this long, and a second more for each [`LEAST_RATE`] bytes that it moves.
const PATIENCE: Duration = Duration::from_secs(if cfg!(test) { 1 } else { 20 });
const LEAST_RATE: u64 = 128 << 10;

impl Compartment {
    pub(super) fn has_changes(&self) -> bool {
        self.record.borrow().spec.has_upper_layer()
            || (self.is_kept() && self.folder().changes().exists())
    }

    /// Changed files lie in the compartment's memory, on its disk, or in its image. Headers take the
    /// rest.
    fn layer_limit(&self) -> u64 {
        let node = self.service.facts.memory.unwrap_or_default();
        let memory = match self.record.borrow().spec.limits.memory {
            // Its limit does not count what it shares with its template.
            _ if self.is_clone => node,
            0 => node / 2,
            limit => limit.min(node),
        };
        let quota = self.record.borrow().spec.spill.quota();
        (2 * memory + self.images.root.size).saturating_add(quota)
    }

    /// If this fails, the layer from before is still there.
    pub(super) async fn save(&self, session: u32) -> Result<()> {
        if let Some(upper) = self.upper.take() {
            return self.write_back(session, upper).await;
        }
        let path = self.folder().changes();
        let draft = path.with_extension("new");
        let saved = async {
            let mut file = File::create(&draft)?;
            self.receive_changes(session, &mut file).await?;
            let draft = draft.clone();
            Ok(spawn_blocking(move || state::install(&file, &draft, &path)).await??)
        };
        saved.await.inspect_err(|_| _ = fs::remove_file(&draft))
    }

    pub(super) async fn receive_changes(&self, session: u32, file: &mut File) -> Result<()> {
        let mut transfer = Transfer::begin(self, session, OrderKind::SaveChanges)?;
        let limit = self.layer_limit();
        while let Some(news) = transfer.next().await? {
            if let News::Output(Stream::Stdout, bytes) = news {
                transfer.moved += bytes.len() as u64;
                ensure!(transfer.moved <= limit, "they take more than {limit} bytes");
                file.write_all(&bytes)?;
            }
        }
        Ok(())
    }

    pub(super) async fn restore(&self, session: u32) -> Result<()> {
        let path = self.folder().changes();
        let has_upper_layer = self.record.borrow().spec.has_upper_layer();
        let mut file = Some(match has_upper_layer {
            true => self.pack_upper().await?,
            false => File::open(&path).with_context(|| format!("cannot open {path:?}"))?,
        });
        let mut transfer = Transfer::begin(self, session, OrderKind::RestoreChanges)?;
        let mut credit = Lane::Stdin.window() as usize;
        loop {
            while let Some(source) = file.as_mut().filter(|_| credit > 0) {
                let mut bytes = vec![0; credit.min(MAX_PAYLOAD)];
                let count = source.read(&mut bytes)?;
                bytes.truncate(count);
                (credit, transfer.moved) = (credit - count, transfer.moved + count as u64);
                transfer.link.send(if count == 0 { Input::StdinEnd } else { Input::Stdin(bytes) });
                file.take_if(|_| count == 0);
            }
            match transfer.next().await? {
                Some(News::StdinCredit(count)) => credit += count as usize,
                Some(_) => {}
                None => return Ok(()),
            }
        }
    }
}

struct Transfer {
    link: Link,
    began: Instant,
    slowness: u32,
    moved: u64,
    complaint: Complaint,
}

impl Transfer {
    fn begin(compartment: &Compartment, session: u32, job: OrderKind) -> Result<Self> {
        let link = Link::job(&compartment.service, session, (job, &[]))?;
        let (began, slowness) = (Instant::now(), compartment.slowness());
        Ok(Self { link, began, slowness, moved: 0, complaint: Complaint::default() })
    }

    /// Returns `None` once the job has succeeded.
    async fn next(&mut self) -> Result<Option<News>> {
        let earned = Duration::from_secs_f64(self.moved as f64 / LEAST_RATE as f64);
        let deadline = self.began + (PATIENCE + earned) * self.slowness;
        // `timeout_at` alone lets a job go on for as long as it always has something to say.
        let news = timeout_at(deadline, self.link.next()).await.ok();
        let news = news.filter(|_| Instant::now() < deadline).context("it took too long")?;
        match &news {
            News::Output(stream, bytes) => {
                self.link.send(Input::Consumed(*stream, bytes.len() as u32));
                if *stream == Stream::Diagnostics {
                    self.complaint.push(bytes);
                }
            }
            News::Exited(Exit::Status(0)) => return Ok(None),
            News::Exited(exit) => bail!(self.complaint.explain(*exit)),
            News::Refused(reason) | News::Broken(reason) => bail!(reason.clone()),
            News::NodeLost(_) => bail!("the node has ended"),
            _ => {}
        }
        Ok(Some(news))
    }
}
