//! One run of the network process. All that is read from it is a byte for each order, and its last
//! words.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::time::timeout;

use crate::{HostNames, Member, Network, orders};

pub type Order<'a> = orders::Order<&'a Network, &'a Member, &'a HostNames>;

const PATIENCE: Duration = Duration::from_secs(5);
/// How long a process that has closed its socket has to say why.
const DYING: Duration = Duration::from_millis(500);
const LAST_WORDS: u64 = 500;

pub struct Child {
    process: tokio::process::Child,
    orders: UnixStream,
}

impl Child {
    pub fn spawn(mut command: Command, link: &OwnedFd) -> io::Result<Self> {
        let (orders, theirs) = std::os::unix::net::UnixStream::pair()?;
        orders.set_nonblocking(true)?;
        command.env_clear().current_dir("/");
        command.stdin(OwnedFd::from(theirs)).stdout(link.try_clone()?).stderr(Stdio::piped());
        let process = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
        Ok(Child { process, orders: UnixStream::from_std(orders)? })
    }

    pub fn pid(&self) -> u32 {
        self.process.id().unwrap_or_default()
    }

    pub async fn add_network(&mut self, network: &Network) -> io::Result<()> {
        self.order(Order::AddNetwork(network), None).await?;
        let Some(tap) = &network.tap else { return Ok(()) };
        let order = Order::AttachTap { network: network.number, wiring: tap.wiring.clone() };
        self.order(order, Some(tap.device.as_fd())).await
    }

    pub async fn add_member(&mut self, member: &Member) -> io::Result<()> {
        self.order(Order::AddMember(member), None).await?;
        for published in &member.published {
            let (protocol, port) = (published.protocol, published.port);
            let order = Order::Publish { member: member.spec.v4.into(), protocol, port };
            self.order(order, Some(published.socket.as_fd())).await?;
        }
        Ok(())
    }

    pub async fn order(
        &mut self,
        order: Order<'_>,
        with: Option<BorrowedFd<'_>>,
    ) -> io::Result<()> {
        let body = postcard::to_stdvec(&order).map_err(io::Error::other)?;
        let length = (body.len() as u32).to_le_bytes();
        let exchange = async {
            let send = || send_with(self.orders.as_fd(), &[&length, &body], with.as_slice());
            let sent = self.orders.async_io(Interest::WRITABLE, send).await?;
            // Linux does not cut a message as short as the length.
            self.orders.write_all(&body[sent.saturating_sub(length.len())..]).await?;
            self.orders.read_u8().await.map(drop)
        };
        timeout(PATIENCE, exchange).await?
    }

    /// Returns when the process ends, or speaks out of turn.
    pub async fn fails(&mut self) {
        let _ = self.orders.read_u8().await;
    }

    /// Says how it ended, in printable ASCII.
    pub async fn bury(mut self) -> String {
        if timeout(DYING, self.process.wait()).await.is_err() {
            let _ = self.process.start_kill();
        }
        let mut words = Vec::new();
        let stderr = self.process.stderr.take();
        let end = async {
            if let Some(stderr) = stderr {
                stderr.take(LAST_WORDS).read_to_end(&mut words).await?;
            }
            self.process.wait().await
        };
        let status = match timeout(PATIENCE, end).await {
            Ok(Ok(status)) => status.to_string(),
            _ => "it would not end".to_owned(),
        };
        match words.trim_ascii() {
            [] => status,
            words => format!("{} ({status})", words.escape_ascii()),
        }
    }
}

fn send_with(socket: BorrowedFd, parts: &[&[u8]; 2], with: &[BorrowedFd]) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(with));
    Ok(sendmsg(socket, &parts.map(IoSlice::new), &mut control, SendFlags::NOSIGNAL)?)
}
