//! Tells containerd what has happened, in order, and even if it has been restarted meanwhile.

use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use containerd_shim::event::Event;
use containerd_shim::protos::protobuf::MessageDyn;
use containerd_shim::protos::ttrpc::context;
use containerd_shim::publisher::RemotePublisher;

/// After so many, an event is dropped. containerd asks for every task's state when it starts.
const ATTEMPTS: u32 = 6;
const PAUSE: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(5);

enum Item {
    Event {
        topic: String,
        body: Box<dyn MessageDyn>,
    },
    /// Dropped once all before it have been dealt with.
    Mark {
        _waiter: mpsc::Sender<()>,
    },
}

#[derive(Clone)]
pub struct Events {
    /// containerd's, which all of a shim's containers are in.
    pub namespace: String,
    queue: mpsc::Sender<Item>,
}

impl Events {
    pub fn start(mut publisher: RemotePublisher, namespace: String) -> Self {
        let (queue, items) = mpsc::channel();
        let events = Self { namespace: namespace.clone(), queue };
        thread::spawn(move || {
            for item in items {
                if let Item::Event { topic, body } = item {
                    deliver(&mut publisher, &namespace, &topic, &*body);
                }
            }
        });
        events
    }

    pub fn publish(&self, event: impl Event) {
        let _ = self.queue.send(Item::Event { topic: event.topic(), body: Box::new(event) });
    }

    /// Waits, though not for long, until containerd has all that has been published.
    pub fn flush(&self) {
        let (_waiter, reached) = mpsc::channel();
        let _ = self.queue.send(Item::Mark { _waiter });
        let _ = reached.recv_timeout(PATIENCE);
    }
}

fn deliver(publisher: &mut RemotePublisher, namespace: &str, topic: &str, body: &dyn MessageDyn) {
    for attempt in 0..ATTEMPTS {
        let limit = context::with_timeout(PATIENCE.as_nanos() as i64);
        match publisher.publish(limit, topic, namespace, body.clone_box()) {
            Ok(()) => return,
            Err(error) => log::warn!("cannot publish {topic}: {error}"),
        }
        thread::sleep(attempt * PAUSE);
        if let Ok(Ok(again)) = env::var("TTRPC_ADDRESS").map(RemotePublisher::new) {
            *publisher = again;
        }
    }
}
