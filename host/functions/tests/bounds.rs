//! What a client cannot make the gateway hold. No request here needs a node.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use bulkhead_functions::{Bounds, Server, Settings};
use bulkhead_node::home::Home;
use tempfile::TempDir;

const LONG: Duration = Duration::from_secs(20);
const SHORT: Duration = Duration::from_millis(200);

const METRICS: &str = "GET /metrics HTTP/1.1\r\n\r\n";
/// With room for more headers.
const DRY_RUN: &str =
    "POST /2015-03-31/functions/f/invocations HTTP/1.1\r\nX-Amz-Invocation-Type: DryRun\r\n";

struct Gateway {
    address: SocketAddr,
    _home: TempDir,
}

impl Gateway {
    fn start(bounds: Bounds) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let settings = Settings {
            home: Home::at(folder.path()).unwrap(),
            credentials: None,
            runtimes: [].into(),
            network: None,
            budget: None,
            bounds,
        };
        let server = Server::bind(([127, 0, 0, 1], 0).into(), settings).unwrap();
        let address = server.address().unwrap();
        thread::spawn(|| server.run());
        Self { address, _home: folder }
    }

    fn send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(LONG)).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    }

    /// Announces a payload, and sends the first `sent` bytes of it.
    fn upload(&self, size: usize, sent: usize) -> TcpStream {
        self.send(&format!("{DRY_RUN}Content-Length: {size}\r\n\r\n{}", "1".repeat(sent)))
    }
}

fn status(stream: &TcpStream) -> u16 {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).unwrap();
    line.split(' ').nth(1).unwrap().parse().unwrap()
}

fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + LONG;
    while !condition() {
        assert!(Instant::now() < deadline);
        thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_large_body_is_refused_before_it_is_sent_and_the_refusal_arrives_if_it_is_sent() {
    let gateway = Gateway::start(Bounds::default());
    assert_eq!(status(&gateway.upload(6 << 20, 6 << 20)), 404);
    assert_eq!(status(&gateway.upload((6 << 20) + 1, 0)), 413);
    assert_eq!(status(&gateway.upload(20 << 20, 20 << 20)), 413);
}

#[test]
fn a_body_in_chunks_is_refused_once_it_passes_the_limit() {
    let chunks = format!("100000\r\n{}\r\n", "1".repeat(1 << 20)).repeat(7);
    let request = format!("{DRY_RUN}Transfer-Encoding: chunked\r\n\r\n{chunks}");
    assert_eq!(status(&Gateway::start(Bounds::default()).send(&request)), 413);
}

#[test]
fn a_large_head_is_refused() {
    let request = format!("{DRY_RUN}Large: {}\r\n\r\n", "1".repeat(256 << 10));
    assert_eq!(status(&Gateway::start(Bounds::default()).send(&request)), 431);
}

#[test]
fn a_client_that_stalls_is_dropped() {
    let gateway = Gateway::start(Bounds { patience: SHORT, ..Bounds::default() });
    let (stalled, silent) =
        (gateway.upload(2, 1), ["", DRY_RUN, METRICS].map(|it| gateway.send(it)));
    assert_eq!(status(&stalled), 408);
    for mut stream in silent {
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
}

#[test]
fn a_connection_beyond_the_limit_waits_for_a_place() {
    let gateway = Gateway::start(Bounds { connections: 1, ..Bounds::default() });
    let (first, mut second) = (gateway.send(METRICS), gateway.send(METRICS));
    assert_eq!(status(&first), 200);
    second.set_read_timeout(Some(SHORT)).unwrap();
    assert_eq!(second.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    drop(first);
    second.set_read_timeout(Some(LONG)).unwrap();
    assert_eq!(status(&second), 200);
}

#[test]
fn bodies_share_the_buffers_and_give_them_back() {
    let gateway = Gateway::start(Bounds { buffered: 1 << 20, ..Bounds::default() });
    // Each fits alone, and neither ends.
    let uploads = [(); 2].map(|()| gateway.upload(1 << 20, 700 << 10));
    uploads.iter().for_each(|stream| stream.set_read_timeout(Some(SHORT)).unwrap());
    let refused = || uploads.iter().find(|stream| stream.peek(&mut [0]).is_ok());
    wait_until(|| refused().is_some());
    assert_eq!(status(refused().unwrap()), 429);
    assert_eq!(status(&gateway.send(METRICS)), 200);
    drop(uploads);
    wait_until(|| status(&gateway.upload(1 << 20, 1 << 20)) == 404);
}
