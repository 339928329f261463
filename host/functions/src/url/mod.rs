//! A function's plain URL, which works as Lambda's function URLs do.

mod answer;
mod event;

use bulkhead_node::client::function;
use bulkhead_node::home::Home;

use crate::failure::{Failure, Kind};
use crate::invoke;
use crate::message::{Request, Response};

pub fn call(home: &Home, name: &str, path: &str, request: Request) -> Result<Response, Failure> {
    let event = event::describe(name, path, request)?.to_string();
    let answer = function::invoke(home, name, event.into_bytes())?;
    // A visitor is not shown the function's error, which may hold its secrets.
    let response = match answer.failed {
        true => Err(Kind::BadGateway.because("the function failed; `bulkhead fn logs` says why")),
        false => answer::interpret(answer.payload).map_err(|error| {
            Kind::BadGateway.because(error.context("the function's answer is invalid"))
        }),
    };
    let mut response = response.unwrap_or_else(Failure::into_response);
    invoke::stamp(&mut response, answer.request_id, &answer.report);
    Ok(response)
}
