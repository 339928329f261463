//! Runs a compartment from a program, with no process or thread of its own.
//!
//! ```no_run
//! use bulkhead_node::client::Run;
//! use bulkhead_node::home::Home;
//! use bulkhead_node::state::Spec;
//!
//! let home = Home::from_environment()?;
//! let image = bulkhead_images::Store::open(home.path())?.resolve("busybox")?;
//! let mut spec = Spec::plain(&image, &["sleep", "1"])?;
//! spec.limits.memory = 16 << 20;
//!
//! let run = Run::start(&home, &spec)?;
//! run.kill();
//! let finished = run.wait()?;
//! println!("{:?} after {} ns", finished.exit, finished.usage.life);
//! # anyhow::Ok(())
//! ```

use super::{Connection, Error, connect};
use crate::home::Home;
use crate::protocol::{Attach, Input, Reply, Request, Stream};
use crate::state::{Exit, Id, Spec, Usage};

/// What `Finished` holds of each stream. The rest is dropped.
const MAX_OUTPUT: usize = 16 << 20;

/// Dropping it kills the compartment. Until `wait`, its output is not read.
pub struct Run {
    pub id: Id,
    connection: Connection,
    first: Reply,
}

#[derive(Debug)]
pub struct Finished {
    pub exit: Exit,
    pub usage: Usage,
    pub stdout: Vec<u8>,
    /// With the personality's own text.
    pub stderr: Vec<u8>,
}

impl Run {
    /// Returns once the node has made the compartment. A node must be running.
    pub fn start(home: &Home, spec: &Spec) -> Result<Self, Error> {
        let mut connection = connect(home)?.ok_or(Error::NoNode)?;
        let (id, spec, attach) = (Id::random()?, spec.clone().into(), Some(Attach::default()));
        let first =
            connection.request(&Request::Run { id: id.clone(), name: None, spec, attach })?;
        Ok(Self { id, connection, first })
    }

    pub fn signal(&self, signal: u8) {
        self.connection.send(&Input::Signal(signal));
    }

    pub fn kill(&self) {
        self.signal(libc::SIGKILL as u8);
    }

    /// Returns once the node has freed the compartment's last page.
    pub fn wait(self) -> Result<Finished, Error> {
        let Self { mut connection, first: mut reply, .. } = self;
        let (mut exit, mut stdout, mut stderr) = (Exit::Garbled, Vec::new(), Vec::new());
        loop {
            match reply {
                Reply::Output(stream, bytes) => {
                    connection.send(&Input::Consumed(stream, bytes.len() as u32));
                    let kept = if stream == Stream::Stdout { &mut stdout } else { &mut stderr };
                    kept.extend(bytes.iter().take(MAX_OUTPUT - kept.len()));
                }
                Reply::Exited(how) => exit = how,
                Reply::Released(usage) => return Ok(Finished { exit, usage, stdout, stderr }),
                _ => {}
            }
            reply = connection.receive()?;
        }
    }
}
