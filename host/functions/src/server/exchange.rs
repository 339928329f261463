//! One request and its answer. Whatever the head rules out is refused before the body is read.

use std::sync::Arc;

use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{CONNECTION, HeaderValue};
use hyper::http::request::Parts;
use tokio::task::spawn_blocking;
use tokio::time::timeout_at;

use super::Client;
use super::memory::Charge;
use super::pace::Pace;
use crate::access::{self, Claim};
use crate::failure::{Failure, Kind};
use crate::message::{Request, Response};
use crate::route::Route;

pub async fn respond(
    client: Arc<Client>,
    request: hyper::Request<Incoming>,
) -> hyper::Response<Full<Bytes>> {
    let (head, body) = request.into_parts();
    let (memory, has_body) = (client.memory.clone(), !body.is_end_stream());
    let response = match receive(&client, head, body).await {
        Ok(arrival) => (spawn_blocking(move || arrival.carry_out(&client)).await)
            .unwrap_or_else(|panic| Err(Kind::Internal.because(panic)))
            .unwrap_or_else(Failure::into_response),
        Err(failure) => {
            let mut response = failure.into_response();
            if has_body {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        }
    };
    response.map(|body| Full::new(memory.hold(body)))
}

struct Arrival {
    route: Route,
    claim: Option<Claim>,
    request: Request,
    _charge: Charge,
}

impl Arrival {
    fn carry_out(self, client: &Client) -> Result<Response, Failure> {
        if let Some(claim) = self.claim {
            claim.verify(&self.request.body)?;
        }
        self.route.follow(&client.settings, self.request)
    }
}

async fn receive(client: &Client, mut head: Parts, body: Incoming) -> Result<Arrival, Failure> {
    let route = Route::of(&head);
    let credentials = client.settings.credentials.as_ref();
    let claim = access::admit(credentials, &mut head, route.as_ref().ok())?;
    let route = route?;
    let (body, charge) = read(client, body, route.max_body()).await?;
    let request = Request { head, body, peer: client.address };
    Ok(Arrival { route, claim, request, _charge: charge })
}

/// Bytes are charged as they come, so announcing a large body holds nothing.
async fn read(
    client: &Client,
    mut incoming: Incoming,
    limit: usize,
) -> Result<(Vec<u8>, Charge), Failure> {
    let too_large = || {
        Kind::TooLarge.because(format_args!("this request's body may have at most {limit} bytes"))
    };
    let full = || Kind::Overloaded.because("the gateway's buffers are full; try again");
    if incoming.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let (mut body, mut charge) = (Vec::new(), client.memory.admit().ok_or_else(full)?);
    let mut pace = Pace::new(client.settings.bounds.patience);
    while let Some(frame) = timeout_at(pace.deadline(), incoming.frame())
        .await
        .map_err(|_| Kind::TooSlow.because("the request's body came too slowly"))?
    {
        let frame = frame.map_err(|error| Kind::Malformed.because(error))?;
        let Some(data) = frame.data_ref() else { continue };
        let size = body.len() + data.len();
        if size > limit {
            return Err(too_large());
        }
        if !charge.grow_to(size) {
            return Err(full());
        }
        body.extend_from_slice(data);
        pace.advance(data.len());
    }
    Ok((body, charge))
}
