//! Deploying and calling functions. What needs a node starts one.

use std::io::ErrorKind::InvalidData;

pub use super::code::{CodeSource, deploy_with};
use super::{Connection, Error, query, request, retrying, start};
use crate::home::Home;
use crate::protocol::{Query, Reply, Request};
use crate::settings::Wishes;
use crate::state::function::{
    Activity, Answer, DenialKind, Function, MAX_EVENT_PAYLOAD, MAX_PAYLOAD, Replacing,
};

pub type Listed = (Function, Activity);

/// Its code must be in the store of code, under its revision.
pub fn deploy(home: &Home, function: &Function, replacing: Replacing) -> Result<(), Error> {
    function.check().map_err(|error| DenialKind::Invalid.because(error))?;
    let deploy = Request::Deploy { function: function.clone().into(), replacing };
    request(home, &Wishes::default(), &deploy).map(drop)
}

pub fn invoke(home: &Home, name: &str, payload: Vec<u8>) -> Result<Answer, Error> {
    match call(home, name, payload, false)? {
        Reply::Answer(answer) => Ok(*answer),
        _ => Err(Error::Io(InvalidData.into())),
    }
}

/// Returns the call's request ID once the event is on disk.
pub fn send_event(home: &Home, name: &str, payload: Vec<u8>) -> Result<String, Error> {
    match call(home, name, payload, true)? {
        Reply::Accepted(request_id) => Ok(request_id),
        _ => Err(Error::Io(InvalidData.into())),
    }
}

fn call(home: &Home, name: &str, payload: Vec<u8>, is_event: bool) -> Result<Reply, Error> {
    Function::check_name(name).map_err(|_| Function::not_found(name))?;
    let (size, limit) = (payload.len(), if is_event { MAX_EVENT_PAYLOAD } else { MAX_PAYLOAD });
    if size > limit {
        let reason = format!("the payload has {size} bytes, and the limit is {limit}");
        return Err(DenialKind::TooLarge.because(reason).into());
    }
    let invoke = Request::Invoke { name: name.to_owned(), payload, is_event };
    // A call that may have begun is never sent again.
    let (mut connection, first) = retrying(|| {
        let mut connection = Connection::greet(start::connect_or_start(home, &Wishes::default())?)?;
        connection.request(&invoke).map(|first| (connection, first))
    })?;
    if first == Reply::Started { connection.receive() } else { Ok(first) }
}

/// Also returns a warning for each that cannot be read.
pub fn list(home: &Home) -> Result<(Vec<Listed>, Vec<String>), Error> {
    let (mut functions, mut warnings) = (Vec::new(), Vec::new());
    for reply in query(home, Query::Functions(None))? {
        match reply {
            Reply::Function(function) => functions.push(*function),
            Reply::Warning(warning) => warnings.push(warning),
            _ => {}
        }
    }
    Ok((functions, warnings))
}

pub fn find(home: &Home, name: &str) -> Result<Function, Error> {
    match query(home, Query::Functions(Some(name.to_owned())))?.pop() {
        Some(Reply::Function(function)) => Ok(function.0),
        _ => Err(Error::Io(InvalidData.into())),
    }
}

/// Calls that are running finish, and events that are waiting are dropped.
pub fn remove(home: &Home, name: &str) -> Result<(), Error> {
    query(home, Query::RemoveFunction(name.to_owned())).map(drop)
}
