//! Questions and actions that never start a node. With no daemon, the command answers them itself.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::{Error, connect, retrying};
use crate::home::Home;
use crate::protocol::{Action, Query, Reply, Request};
use crate::state::{Lock, Record, Records};

/// Between the two, another command has the state, or a daemon that is on its way out.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(2);

pub fn query(home: &Home, query: Query) -> Result<Vec<Reply>, Error> {
    retrying(|| {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            if let Some(mut connection) = connect(home)? {
                let mut replies = vec![connection.request(&Request::Query(query.clone()))?];
                while replies.pop_if(|last| *last == Reply::Done).is_none() {
                    replies.push(connection.receive()?);
                }
                return Ok(replies);
            }
            if let Some(_lock) = Lock::try_take(home)? {
                return Ok(Records::new(home).answer(&query)?);
            }
            sleep(PAUSE);
        }
        Err(Error::Silent)
    })
}

/// `name` is a compartment's name, its ID, or the start of its ID.
pub fn act(home: &Home, name: &str, action: Action) -> Result<Vec<Reply>, Error> {
    query(home, Query::Act(name.to_owned(), action))
}

pub fn find(home: &Home, name: &str) -> Result<Record, Error> {
    match act(home, name, Action::Find)?.pop() {
        Some(Reply::Record(record)) => Ok(*record),
        _ => Err(Error::Io(std::io::ErrorKind::InvalidData.into())),
    }
}
