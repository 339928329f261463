//! One of the runtime's connections: request after request.

use alloc::format;

use bulkhead_abi::launch::NoticeKind;
use bulkhead_base::{Errno, Result};
use bulkhead_vfs::Caller;

use crate::Host;
use crate::body::{Body, Piece};
use crate::request::{Malformed, Request, Route};
use crate::turn::Turn;
use crate::wire::Wire;

pub struct Connection {
    wire: Wire,
    stage: Stage,
    /// It is closed after the answer to this request.
    is_last: bool,
}

#[derive(Clone, Copy)]
enum Stage {
    Head,
    Body(Body, Purpose),
    Closing,
}

#[derive(Clone, Copy)]
enum Purpose {
    Next,
    Restore,
    Answer { failed: bool },
    Refusal(&'static Reply),
}

/// A status, and a body.
type Reply = (&'static str, &'static str);

const RESTORED: Reply = ("200 OK", "");
const ACCEPTED: Reply = ("202 Accepted", r#"{"status":"OK"}"#);
const MALFORMED: Reply =
    ("400 Bad Request", r#"{"errorMessage":"Malformed HTTP","errorType":"InvalidRequest"}"#);
const WRONG_REQUEST_ID: Reply = (
    "400 Bad Request",
    r#"{"errorMessage":"No such call is open","errorType":"InvalidRequestID"}"#,
);
const OUT_OF_TURN: Reply = (
    "403 Forbidden",
    r#"{"errorMessage":"The runtime has initialised","errorType":"InvalidStateTransition"}"#,
);
const NOT_FOUND: Reply =
    ("404 Not Found", r#"{"errorMessage":"Not in the Runtime API","errorType":"NotFound"}"#);

impl Connection {
    pub fn new(wire: Wire) -> Self {
        Connection { wire, stage: Stage::Head, is_last: false }
    }

    /// Goes on until it would have to wait. Returns whether it is to stay open.
    pub fn attend(&mut self, caller: &Caller, turn: &mut Turn, host: &dyn Host) -> bool {
        while !turn.is_over() {
            if let Err(errno) = self.step(caller, turn, host) {
                return errno == Errno::EAGAIN;
            }
        }
        true
    }

    fn step(&mut self, caller: &Caller, turn: &mut Turn, host: &dyn Host) -> Result<()> {
        self.wire.flush(caller)?;
        let has_moved = match self.stage {
            Stage::Closing => return Err(Errno::EPIPE),
            Stage::Body(Body::Over { failed }, purpose) => {
                return self.conclude(purpose, failed, turn, host);
            }
            Stage::Head => self.read_head(turn),
            Stage::Body(body, purpose) => match body.next_piece(&self.wire.input) {
                Ok(Some(piece)) => return self.pass_on(piece, purpose, host),
                other => other.map(|_| false),
            },
        };
        match has_moved {
            Ok(true) => {}
            Ok(false) => self.wire.read_more(caller)?,
            Err(Malformed) => {
                self.is_last = true;
                self.reply(&MALFORMED);
            }
        }
        Ok(())
    }

    fn read_head(&mut self, turn: &mut Turn) -> core::result::Result<bool, Malformed> {
        let Some(request) = Request::parse(&self.wire.input)? else { return Ok(false) };
        let Request { route, body, expects_continue, is_last, length } = request;
        let purpose = match route {
            Route::Next => Purpose::Next,
            Route::Restore => Purpose::Restore,
            Route::Answer { request_id, failed } if turn.begin_answer(request_id) => {
                Purpose::Answer { failed }
            }
            Route::Answer { request_id: Some(_), .. } => Purpose::Refusal(&WRONG_REQUEST_ID),
            Route::Answer { .. } => Purpose::Refusal(&OUT_OF_TURN),
            Route::Unknown => Purpose::Refusal(&NOT_FOUND),
        };
        self.wire.input.drain(..length);
        if expects_continue {
            self.wire.queue(b"HTTP/1.1 100 Continue\r\n\r\n".into(), 0);
        }
        (self.stage, self.is_last) = (Stage::Body(body, purpose), is_last);
        Ok(true)
    }

    fn pass_on(&mut self, piece: Piece, purpose: Purpose, host: &dyn Host) -> Result<()> {
        let is_answer = piece.is_data && matches!(purpose, Purpose::Answer { .. });
        if is_answer && !host.tell(NoticeKind::Part, &self.wire.input[..piece.length]) {
            return Err(Errno::EAGAIN);
        }
        self.wire.input.drain(..piece.length);
        self.stage = Stage::Body(piece.rest, purpose);
        Ok(())
    }

    /// The whole request has come.
    fn conclude(
        &mut self,
        purpose: Purpose,
        has_broken_off: bool,
        turn: &mut Turn,
        host: &dyn Host,
    ) -> Result<()> {
        match purpose {
            // One that nobody would read must not be given the call.
            Purpose::Next | Purpose::Restore if self.wire.has_peer_left() => {
                return Err(Errno::ECONNRESET);
            }
            Purpose::Next if turn.has_call(host) => {
                turn.deliver(&mut self.wire).ok_or(Errno::EINVAL)?;
                self.await_request();
            }
            Purpose::Restore if turn.has_call(host) => self.reply(&RESTORED),
            Purpose::Answer { failed } if turn.end_answer(failed || has_broken_off, host) => {
                self.reply(&ACCEPTED)
            }
            Purpose::Refusal(reply) => self.reply(reply),
            _ => return Err(Errno::EAGAIN),
        }
        Ok(())
    }

    fn reply(&mut self, (status, body): &Reply) {
        let length = body.len();
        let text = format!(
            "HTTP/1.1 {status}\r\nContent-Type: application/json\r\n\
             Content-Length: {length}\r\n\r\n{body}"
        );
        self.wire.queue(text.into_bytes(), 0);
        self.await_request();
    }

    fn await_request(&mut self) {
        self.stage = if self.is_last { Stage::Closing } else { Stage::Head };
    }
}
