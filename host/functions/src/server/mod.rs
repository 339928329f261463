//! Listening, and the life of a connection.

mod exchange;
mod memory;
mod pace;

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{self, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{sleep, timeout};

use self::memory::Memory;
use self::pace::PacedWriter;
use crate::{Settings, access};

const MAX_HEAD: usize = 64 << 10;
const BACKLOG: u32 = 1024;
/// How long a client that has had its last answer may be silent before its socket is closed.
const LINGER: Duration = Duration::from_millis(500);
/// For descriptors to become free.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Further ones wait to be accepted.
    pub connections: u32,
    /// Bytes in the bodies of all requests and answers together.
    pub buffered: usize,
    /// For a request's head, and for a body that has stopped moving.
    pub patience: Duration,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { connections: 2048, buffered: 256 << 20, patience: Duration::from_secs(30) }
    }
}

pub struct Server {
    listener: TcpListener,
    stop_signals: [Signal; 2],
    runtime: Runtime,
    settings: Settings,
}

/// Whatever works for a client holds this, so a call keeps the client's place even if it hangs up.
struct Client {
    settings: Arc<Settings>,
    memory: Arc<Memory>,
    address: IpAddr,
    _place: OwnedSemaphorePermit,
}

impl Server {
    pub fn bind(address: SocketAddr, settings: Settings) -> Result<Self> {
        access::check_address(address.ip(), settings.credentials.as_ref())?;
        // A call costs two descriptors.
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        let runtime = runtime::Builder::new_current_thread()
            .max_blocking_threads(settings.bounds.connections as usize)
            .enable_all()
            .build()?;
        let _inside = runtime.enter();
        let listener = listen(address).with_context(|| format!("cannot listen on {address}"))?;
        let stop_signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        Ok(Self { listener, stop_signals, runtime, settings })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.listener.local_addr()?)
    }

    /// Returns after SIGTERM or SIGINT, once the requests in flight are over or a second one comes.
    pub fn run(self) {
        let Self { listener, mut stop_signals, runtime, settings } = self;
        let count = settings.bounds.connections;
        let places = Arc::new(Semaphore::new(count as usize));
        let (stop, stopping) = watch::channel(());
        runtime.block_on(async {
            tokio::select! {
                () = accept(listener, settings, &places, stopping) => {}
                () = either(&mut stop_signals) => {}
            }
            drop(stop);
            tokio::select! {
                _ = places.acquire_many(count) => {}
                () = either(&mut stop_signals) => {}
            }
        });
        runtime.shutdown_background();
    }
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Accepted sockets inherit it.
    socket.set_nodelay(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn either([first, second]: &mut [Signal; 2]) {
    tokio::select! {
        _ = first.recv() => {}
        _ = second.recv() => {}
    }
}

async fn accept(
    listener: TcpListener,
    settings: Settings,
    places: &Arc<Semaphore>,
    stopping: watch::Receiver<()>,
) {
    let (memory, settings) = (Memory::new(settings.bounds.buffered), Arc::new(settings));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, peer)) = listener.accept().await else {
            sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            continue;
        };
        let (settings, memory) = (settings.clone(), memory.clone());
        let client = Client { settings, memory, address: peer.ip().to_canonical(), _place: place };
        tokio::spawn(attend(stream, Arc::new(client), stopping.clone()));
    }
}

async fn attend(mut stream: TcpStream, client: Arc<Client>, mut stopping: watch::Receiver<()>) {
    let patience = client.settings.bounds.patience;
    let service = service_fn(|request| {
        let response = exchange::respond(client.clone(), request);
        async { Ok::<_, Infallible>(response.await) }
    });
    {
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(patience)
            .max_buf_size(MAX_HEAD)
            .half_close(true)
            .serve_connection(TokioIo::new(PacedWriter::new(&mut stream, patience)), service);
        tokio::pin!(connection);
        // A request that has arrived is read before the stop is heard.
        tokio::select! {
            biased;
            _ = &mut connection => {}
            _ = stopping.changed() => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }
    }
    let _ = timeout(patience, linger(stream)).await;
}

/// Closing a socket with unread input resets it, and a client that is still sending a refused body
/// would never read why it was refused.
async fn linger(mut stream: TcpStream) {
    let _ = stream.shutdown().await;
    let mut discarded = vec![0; 16 << 10];
    while let Ok(Ok(1..)) = timeout(LINGER, stream.read(&mut discarded)).await {}
}
