//! Carries what is dialled on the loopback of a joined namespace to the compartment's own loopback,
//! which is how `kubectl port-forward` arrives.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bulkhead_abi::channel::{Lane, MAX_PAYLOAD};
use bulkhead_abi::launch::OrderKind;
use bulkhead_uplink::dialled_port;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::{Compartment, Phase};
use crate::daemon::link::Link;
use crate::daemon::network::Port;
use crate::daemon::news::News;
use crate::protocol::{Input, Stream};
use crate::state::Exit;

/// Each takes one of the compartment's sessions, and `exec` needs some too. Further ones wait.
const MAX_CONNECTIONS: usize = 256;
/// After a failure to accept, such as for want of descriptors.
const PAUSE: Duration = Duration::from_millis(100);
/// How long a caller has to take the rest, once the compartment's side has ended.
const LINGER: Duration = Duration::from_secs(600);

impl Compartment {
    /// Connections that it has begun outlast it.
    pub(super) async fn forward_loopback(&self, port: &Port) -> Infallible {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let place = places.clone().acquire_owned().await;
            let Ok((mut stream, peer)) = accept(&port.listeners).await else {
                sleep(PAUSE).await;
                continue;
            };
            let link = self.connect(&stream, peer).await;
            spawn_local(async move {
                if async { relay(link?, &mut stream).await }.await.is_err() {
                    // It has been accepted already, so a reset is the nearest thing to a refusal.
                    let _ = stream.set_zero_linger();
                }
                drop(place);
            });
        }
    }

    async fn connect(&self, stream: &TcpStream, peer: SocketAddr) -> Result<Link> {
        let Phase::Running(session) = self.settled().await else { bail!("it is not running") };
        let port = dialled_port(stream, peer.ip())?;
        stream.set_nodelay(true)?;
        Link::job(&self.service, session, (OrderKind::Connect, &port.to_le_bytes()))
    }
}

/// With no listener it never returns.
async fn accept(listeners: &[TcpListener]) -> io::Result<(TcpStream, SocketAddr)> {
    poll_fn(|context| {
        let mut polls = listeners.iter().map(|listener| listener.poll_accept(context));
        polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
    })
    .await
}

/// Credit is given only for what has been written on, so a slow reader slows the writer.
async fn relay(mut link: Link, stream: &mut TcpStream) -> Result<()> {
    let (mut reader, mut writer) = stream.split();
    let (mut buffer, mut unsent) = (vec![0; MAX_PAYLOAD], VecDeque::new());
    let (mut credit, mut is_reading) = (Lane::Stdin.window() as usize, true);
    let exit = loop {
        let room = credit.min(buffer.len());
        tokio::select! {
            news = link.next() => match news {
                News::Output(Stream::Stdout, bytes) => unsent.extend(bytes),
                News::Output(other, bytes) => link.send(Input::Consumed(other, bytes.len() as u32)),
                News::StdinCredit(count) => credit += count as usize,
                News::StdinClosed => is_reading = false,
                News::Exited(exit) => break exit,
                News::Refused(why) | News::Broken(why) | News::NodeLost(why) => bail!(why),
                _ => {}
            },
            count = reader.read(&mut buffer[..room]), if is_reading && room > 0 => {
                let count = count?;
                (credit, is_reading) = (credit - count, count > 0);
                let bytes = buffer[..count].to_vec();
                link.send(if is_reading { Input::Stdin(bytes) } else { Input::StdinEnd });
            }
            count = writer.write(unsent.as_slices().0), if !unsent.is_empty() => {
                let count = count?;
                unsent.drain(..count);
                link.send(Input::Consumed(Stream::Stdout, count as u32));
            }
        }
    };
    drop(link);
    timeout(LINGER, writer.write_all(unsent.make_contiguous())).await??;
    ensure!(exit == Exit::Status(0), "the connection was refused or broken");
    Ok(writer.shutdown().await?)
}
