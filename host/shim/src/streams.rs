//! Opens what containerd names as a process's streams: FIFOs, a file, or a program that keeps logs.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use percent_encoding::percent_decode_str;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

/// A client opens its end of a FIFO at about the time that it asks for the process.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(1);

/// A logger expects output, errors, and a pipe to close when it is ready, as descriptors 3 to 5.
const AS_LOGGER: &str = r#"exec "$0" "$@" 3<&0 4<&1 5>&2 </dev/null >/dev/null 2>&1"#;

/// An empty name stands for no stream.
#[derive(Clone)]
pub struct Names {
    pub stdin: String,
    pub stdout: String,
    pub stderr: String,
    pub terminal: bool,
}

pub struct Streams {
    pub stdin: Option<OwnedFd>,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
}

/// The clients' ends of the FIFOs. While we hold them too, a client can leave and another come.
#[derive(Default)]
pub struct Spares {
    pub stdin: Option<OwnedFd>,
    outputs: Vec<OwnedFd>,
}

impl Names {
    /// A logger is told the container's namespace and name.
    pub fn open(&self, container: (&str, &str)) -> Result<(Streams, Spares)> {
        let (mut stdin, mut spares) = (None, Spares::default());
        if !self.stdin.is_empty() {
            let open = |flags| open(&self.stdin, flags).context("cannot open the input's FIFO");
            (stdin, spares.stdin) = (Some(open(OFlags::RDONLY)?), Some(open(OFlags::WRONLY)?));
        }
        let mut output = |name| {
            open_output(name, &mut spares).with_context(|| format!("cannot write to {name:?}"))
        };
        let (stdout, stderr) = match self.stdout.strip_prefix("binary://") {
            Some(logger) => start_logger(logger, container).context("cannot start the logger")?,
            None => (
                output(&self.stdout)?,
                output(if self.terminal { &self.stdout } else { &self.stderr })?,
            ),
        };
        Ok((Streams { stdin, stdout, stderr }, spares))
    }
}

fn open(path: &str, flags: OFlags) -> Result<OwnedFd, Errno> {
    rustix::fs::open(path, flags | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
}

fn open_output(name: &str, spares: &mut Spares) -> Result<OwnedFd> {
    let path = match name.split_once("://") {
        None if name.is_empty() => return Ok(open("/dev/null", OFlags::WRONLY)?),
        None => name,
        Some(("fifo", path)) => path,
        Some(("file", path)) => {
            let path = percent_decode_str(path).decode_utf8()?;
            Path::new(&*path).parent().map_or(Ok(()), fs::create_dir_all)?;
            return Ok(File::options().create(true).append(true).open(&*path)?.into());
        }
        Some((scheme, _)) => bail!("the scheme {scheme} is not supported"),
    };
    let deadline = Instant::now() + PATIENCE;
    let fifo = loop {
        match open(path, OFlags::WRONLY) {
            Err(Errno::NXIO) if Instant::now() < deadline => thread::sleep(PAUSE),
            Err(Errno::NXIO) => bail!("nothing reads it"),
            opened => break opened?,
        }
    };
    spares.outputs.push(open(path, OFlags::RDONLY)?);
    Ok(fifo)
}

/// `address` is a path, and a query whose names and values are the arguments.
fn start_logger(address: &str, (namespace, id): (&str, &str)) -> Result<(OwnedFd, OwnedFd)> {
    let (path, query) = address.split_once('?').unwrap_or((address, ""));
    let path = percent_decode_str(path).decode_utf8()?;
    fs::metadata(&*path).with_context(|| format!("cannot find {path:?}"))?;
    let (stdout, stderr, mut ready) = (io::pipe()?, io::pipe()?, io::pipe()?);
    let mut command = Command::new("/bin/sh");
    command.args(["-c", AS_LOGGER, &path]);
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        command.args([&*name, &*value]);
    }
    command.env_clear().envs([("CONTAINER_NAMESPACE", namespace), ("CONTAINER_ID", id)]);
    command.stdin(stdout.0).stdout(OwnedFd::from(stderr.0)).stderr(ready.1);
    let mut logger = command.spawn()?;
    drop(command);
    thread::Builder::new().spawn(move || logger.wait())?;
    _ = ready.0.read(&mut [0])?;
    Ok((stdout.1.into(), stderr.1.into()))
}
