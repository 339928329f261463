//! The parser, the router and its sessions, without sockets.

use std::rc::Rc;

use bulkhead_abi::control::{Limits, Start};
use bulkhead_abi::launch::OrderKind;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use zerocopy::FromBytes;

use super::*;
use crate::daemon::news::News;
use crate::daemon::outbox::Outbox;
use crate::daemon::router::Router;
use crate::daemon::session::Role;
use crate::daemon::wire::{Violation, next_frame};
use crate::protocol::{Input, Stream};

struct Owner {
    session: u32,
    news: UnboundedReceiver<News>,
    /// What an honest supervisor has yet to say of it, last first.
    events: Vec<Event>,
    /// By stream: bytes that it has been given, less the credit that the node has got back.
    held: [i64; 3],
    has_exited: bool,
}

struct Daemon {
    router: Router,
    channel: Rc<Outbox>,
    unread: Vec<u8>,
    owners: Vec<Owner>,
}

impl Daemon {
    fn open(&mut self, case: &mut Case, may_be_job: bool) {
        let ((mailbox, news), router) = (unbounded_channel(), &mut self.router);
        let (session, events) = match case.u8(..if may_be_job { 4 } else { 1 }) {
            2 => (router.attach(2, (OrderKind::Join, b"job"), mailbox), vec![Event::Done]),
            3 => (router.join(2, (b"member", Limits::default()), mailbox), vec![Event::Done]),
            _ => {
                let (is_function, asker) = (case.bool(), None);
                let role = Role::First { _images: None, is_function, asker, _commons: None };
                let session = router.start(Start::default(), role, Vec::new(), &[0; 8], mailbox);
                (session, vec![Event::Released, Event::Exited, Event::Started])
            }
        };
        let events = if may_be_job && case.one_in(8) { vec![Event::Refused] } else { events };
        let session = session.unwrap();
        self.owners.push(Owner { session, news, events, held: [0; 3], has_exited: false });
    }

    /// A read may end anywhere.
    fn hear(&mut self, case: &mut Case, bytes: &[u8]) -> Result<(), Violation> {
        for piece in <[_; 2]>::from(bytes.split_at(case.usize(..=bytes.len()))) {
            self.unread.extend(piece);
            let mut rest = &self.unread[..];
            while let Some(frame) = next_frame(&mut rest)? {
                self.router.on_frame(frame)?;
            }
            self.unread = rest.to_vec();
            assert!(self.unread.len() < size_of::<FrameHeader>() + MAX_PAYLOAD);
        }
        Ok(())
    }

    /// Checks what the node and the owners are told. Returns the first owner's output.
    fn review(&mut self, case: &mut Case) -> Vec<u8> {
        let (sent, mut output) = (self.channel.take(), Vec::new());
        let mut rest = &sent[..];
        while !rest.is_empty() {
            let (header, tail) = FrameHeader::read_from_prefix(rest).unwrap();
            let lane = Lane::from_number(header.lane.into()).unwrap();
            let kind = FrameKind::from_number(header.kind.into()).unwrap();
            assert_eq!(lane.to_host(), matches!(kind, FrameKind::Credit | FrameKind::Close));
            rest = &tail[if kind == FrameKind::Data { header.count as usize } else { 0 }..];
            let owner = self.owners.iter_mut().find(|owner| owner.session == header.session);
            if let Some((owner, stream)) =
                owner.zip(Stream::ALL.iter().find(|it| it.lane() == lane))
            {
                owner.held[*stream as usize] -= i64::from(header.count);
            }
        }
        for (index, owner) in self.owners.iter_mut().enumerate() {
            while let Ok(news) = owner.news.try_recv() {
                case.count(std::mem::discriminant(&news), true);
                let (stream, bytes) = match news {
                    News::Output(stream, bytes) => (stream, bytes),
                    News::Notice(_, body) => (Stream::Diagnostics, body),
                    News::Exited(_) => {
                        assert!(!std::mem::replace(&mut owner.has_exited, true), "it exited twice");
                        continue;
                    }
                    _ => continue,
                };
                owner.held[stream as usize] += bytes.len() as i64;
                assert!(owner.held[stream as usize] <= stream.lane().window().into());
                assert!(!owner.has_exited, "output after the exit");
                output.extend(bytes.into_iter().filter(|_| index == 0));
            }
        }
        output
    }

    fn act_as_owner(&mut self, case: &mut Case, session: u32) {
        let stream = case.pick(&Stream::ALL);
        let input = match case.u8(..16) {
            0 => return self.router.kill(session),
            1 => return self.router.abandon(session),
            2 => return self.router.update(session, |it| it.keep_still(0)).map_or((), drop),
            3 => return self.router.update(session, |it| it.end_stillness()).map_or((), drop),
            4 => Input::Close(stream),
            5 => Input::StdinEnd,
            6..9 => Input::Signal(2),
            9..12 => Input::Stdin(vec![0; case.pick(&[1, 40_000])]),
            _ => Input::Consumed(stream, case.edge() as u32),
        };
        self.router.update(session, |it| it.on_input(input));
    }
}

fn play(case: &mut Case) -> Result<(), Violation> {
    let channel = Rc::<Outbox>::default();
    let router = Router::new(channel.clone());
    let mut daemon = Daemon { router, channel, unread: Vec::new(), owners: Vec::new() };
    // One says that the node is ready, and one answers the probe of its clock.
    for _ in 0..2 {
        let status = event(case, Event::Status, 0);
        daemon.hear(case, &status).unwrap();
    }
    // The first is a bystander, and the second the compartment of each job.
    (0..2).for_each(|_| daemon.open(case, false));
    let mut is_honest = true;
    for _ in 0..200 {
        let index = case.usize(1..daemon.owners.len());
        let owner = &mut daemon.owners[index];
        let session = owner.session;
        let bytes = match case.u8(..100) {
            0..4 => {
                daemon.open(case, true);
                continue;
            }
            4..20 => {
                daemon.act_as_owner(case, session);
                continue;
            }
            20..32 => owner.events.pop().map_or(Vec::new(), |kind| event(case, kind, session)),
            32 if case.one_in(3) => {
                is_honest = false;
                from_broken_node(case, session)
            }
            _ => from_tenant(case, session),
        };
        let words = case.bytes(3);
        let heard = daemon.hear(case, &[bytes, data(1, Lane::Stdout, &words)].concat());
        assert!(heard.is_ok() || !is_honest, "a tenant has ended the node: {heard:?}");
        heard?;
        assert!(daemon.review(case) == words || !is_honest, "the bystander's output differs");
    }
    daemon.router.fail_all("the end");
    assert!(!daemon.router.has_sessions());
    Ok(())
}

#[test]
fn a_tenant_spoils_only_its_own_sessions_and_queues_no_more_than_its_credit() {
    let tally = bulkhead_fuzz::run(30, |case| {
        let outcome = play(case);
        case.count("the node lived", outcome.is_ok());
    });
    tally.assert_depth(50, 10);
}
