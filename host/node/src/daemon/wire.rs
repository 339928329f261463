//! Parses what the node sends: frames, and the supervisor's events inside them.

use bulkhead_abi::channel::{FrameHeader, FrameKind, Lane, MAX_PAYLOAD, SUPERVISOR_SESSION};
use bulkhead_abi::control::{
    self, Exited, Holding, MAX_HOLDINGS, Measured, MessageHeader, Refused, Released, Session,
    Status,
};
use zerocopy::FromBytes;

/// Something that no correct node sends.
#[derive(Debug, thiserror::Error)]
pub enum Violation {
    #[error("a malformed frame, {0:?}")]
    Frame(FrameHeader),
    #[error("a malformed event, {0:?}")]
    Event(MessageHeader),
    #[error("an event out of turn, {0:?}")]
    OutOfTurn(Event),
    #[error("more data on {0:?} than it had credit for")]
    Overrun(Lane),
    #[error("more credit on {0:?} than it was sent data")]
    Overpaid(Lane),
    #[error("a frame on {0:?} that has no place in the supervisor's session")]
    SupervisorLane(Lane),
    #[error("credit for frames that it has not read")]
    NotReading,
}

pub struct Frame<'a> {
    pub session: u32,
    pub lane: Lane,
    pub body: Body<'a>,
}

/// `Data` and `End` come only on lanes to the host, and the others only on lanes to the node.
pub enum Body<'a> {
    Data(&'a [u8]),
    End,
    Credit(u32),
    Close,
}

/// Takes a frame off the front of `bytes`, if a whole one is there.
pub fn next_frame<'a>(bytes: &mut &'a [u8]) -> Result<Option<Frame<'a>>, Violation> {
    let Ok((header, mut rest)) = FrameHeader::read_from_prefix(bytes) else { return Ok(None) };
    let lane = Lane::from_number(header.lane.into()).ok_or(Violation::Frame(header))?;
    let body = match (FrameKind::from_number(header.kind.into()), lane.to_host()) {
        (Some(FrameKind::Data), true) if header.count as usize <= MAX_PAYLOAD => {
            let Some(data) = rest.split_off(..header.count as usize) else { return Ok(None) };
            Body::Data(data)
        }
        (Some(FrameKind::End), true) => Body::End,
        (Some(FrameKind::Credit), false) => Body::Credit(header.count),
        (Some(FrameKind::Close), false) => Body::Close,
        _ => return Err(Violation::Frame(header)),
    };
    *bytes = rest;
    Ok(Some(Frame { session: header.session, lane, body }))
}

#[derive(Clone, Debug)]
pub enum Event {
    Status(Status),
    Refused(Refused),
    Started(Session),
    Exited(Exited),
    Released(Released),
    Done(Session),
    Measured(Measured),
    Holdings(Session, Vec<Holding>),
}

impl Event {
    /// The session that it is about.
    pub fn session(&self) -> u32 {
        match self {
            Self::Status(_) => SUPERVISOR_SESSION,
            Self::Started(about) | Self::Done(about) | Self::Holdings(about, _) => about.session,
            Self::Refused(refused) => refused.session,
            Self::Exited(exited) => exited.session,
            Self::Released(released) => released.session,
            Self::Measured(measured) => measured.session,
        }
    }
}

/// Takes an event off the front of `bytes`, if a whole one is there.
pub fn next_event(bytes: &mut &[u8]) -> Result<Option<Event>, Violation> {
    let Ok((header, _)) = MessageHeader::read_from_prefix(bytes) else { return Ok(None) };
    match control::Event::from_number(header.kind.into()).ok_or(Violation::Event(header))? {
        control::Event::Status => take_body(bytes, header, Event::Status),
        control::Event::Refused => take_body(bytes, header, Event::Refused),
        control::Event::Started => take_body(bytes, header, Event::Started),
        control::Event::Exited => take_body(bytes, header, Event::Exited),
        control::Event::Released => take_body(bytes, header, Event::Released),
        control::Event::Done => take_body(bytes, header, Event::Done),
        control::Event::Measured => take_body(bytes, header, Event::Measured),
        control::Event::Holdings => take_holdings(bytes, header),
    }
}

fn take_holdings(bytes: &mut &[u8], header: MessageHeader) -> Result<Option<Event>, Violation> {
    const EACH: usize = size_of::<Holding>();
    let length = (header.length as usize).checked_sub(size_of::<Session>());
    let length = length.filter(|length| length % EACH == 0 && length / EACH <= MAX_HOLDINGS);
    let length = length.ok_or(Violation::Event(header))?;
    let body = &bytes[size_of::<MessageHeader>()..];
    let Ok((session, rest)) = Session::read_from_prefix(body) else { return Ok(None) };
    let Some((list, rest)) = rest.split_at_checked(length) else { return Ok(None) };
    *bytes = rest;
    let holdings = list.chunks(EACH).flat_map(Holding::read_from_bytes).collect();
    Ok(Some(Event::Holdings(session, holdings)))
}

fn take_body<T: FromBytes>(
    bytes: &mut &[u8],
    header: MessageHeader,
    wrap: fn(T) -> Event,
) -> Result<Option<Event>, Violation> {
    if header.length as usize != size_of::<T>() {
        return Err(Violation::Event(header));
    }
    let Ok((body, rest)) = T::read_from_prefix(&bytes[size_of::<MessageHeader>()..]) else {
        return Ok(None);
    };
    *bytes = rest;
    Ok(Some(wrap(body)))
}
