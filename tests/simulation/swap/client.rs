//! A candidate's lease, and the `Store` through which it sends packets.

use super::server::Row;
use super::{Call, Operation, Outcome};
use crate::network::Question;
use crate::sabotage::Sabotage;
use crate::world::World;
use async_trait::async_trait;
use futures_util::future::LocalBoxFuture;
use lead_exec::core::controls::Controls;
use lead_exec::core::election::protocol::{AsOf, Event, Request};
use lead_exec::core::entry::{Expected, Read, Write, Written};
use lead_exec::core::failure::Answer;
use lead_exec::core::lease::{Campaign, Capabilities};
use lead_exec::core::receipts::lease_is_gone;
use lead_exec::core::settings::Settings;
use lead_exec::core::time::Moment;
use lead_exec::store::swap_lease::SwapLease;
use lead_exec::store::traits::{Page, keeps_no_data};
use lead_exec::store::{Bid, Key, Lease, Store};
use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// A request of the election's, which the lease is working on.
pub struct Task {
    work: LocalBoxFuture<'static, Event>,
    /// It has come, and the lease has not seen it yet.
    pub reply: Option<Answer<Outcome>>,
}

/// The world fills it in before it polls a task, and empties it afterwards.
struct Port {
    capabilities: Capabilities,
    now: Cell<Moment>,
    sent: Cell<Option<Operation>>,
    received: Cell<Option<Answer<Outcome>>>,
}

impl Port {
    async fn call(&self, operation: Operation) -> Answer<Outcome> {
        self.sent.set(Some(operation));
        poll_fn(|_| self.received.take().map_or(Poll::Pending, Poll::Ready)).await
    }
}

#[async_trait(?Send)]
impl Store for Port {
    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    async fn get(&self, _: Key<'_>) -> Answer<Read> {
        match self.call(Operation::Get).await? {
            Outcome::Read(read) => Ok(*read),
            other => panic!("{other:?} answers a get"),
        }
    }

    async fn put(&self, _: Key<'_>, expected: Expected<'_>, write: &Write) -> Answer<Written> {
        let over = expected.version().cloned().map(Box::new);
        let write = write.clone();
        match self.call(Operation::Put { over, write }).await? {
            Outcome::Written(written) => Ok(written),
            other => panic!("{other:?} answers a put"),
        }
    }

    async fn list(&self, _: Option<&str>) -> Answer<Page> {
        Err(keeps_no_data())
    }
}

pub struct Client {
    port: Rc<Port>,
    lease: Rc<SwapLease>,
    last_read: Read,
    /// The row that a standby's last look showed.
    last_row: Option<Row>,
    /// When a look last showed that a lease which it had seen held was gone, or had gone back.
    pub noticed_loss_at: Option<Duration>,
}

impl Client {
    pub fn new(settings: &Settings, now: Moment) -> Self {
        let port = Rc::new(Port {
            capabilities: settings.store,
            now: now.into(),
            sent: Cell::default(),
            received: Cell::default(),
        });
        Self {
            lease: new_lease(&port, settings),
            port,
            last_read: Read::default(),
            last_row: None,
            noticed_loss_at: None,
        }
    }

    /// The controls that came with the lease's last answer, if they are new enough.
    pub fn controls(&self, as_of: AsOf) -> Option<Box<Controls>> {
        let reading = match as_of {
            AsOf::Grant(term) => self.lease.take_controls(Some(term))?,
            AsOf::Defeat | AsOf::News => self.lease.take_controls(None)?,
            AsOf::Now => return None,
        };
        let controls = Controls::parse(&reading.text, reading.at.unwrap());
        Some(controls.unwrap().into())
    }

    /// `None` for a request that is not the lease's. A watch gets here once it has news.
    pub fn task(&self, request: &Request) -> Option<Task> {
        let lease = Rc::clone(&self.lease);
        let work: LocalBoxFuture<Event> = match request {
            Request::Campaign => {
                Box::pin(async move { Event::Campaigned(lease.campaign().await, 0) })
            }
            Request::Look => Box::pin(async move { Event::Looked(lease.leader().await) }),
            Request::Watch => Box::pin(async move { Event::Watched(lease.leader().await) }),
            Request::Renew => Box::pin(async move { Event::Renewed(lease.renew().await) }),
            Request::Resign => Box::pin(async move { Event::Resigned(lease.resign().await) }),
            Request::Record(_, receipt) => {
                let text = serde_json::json!(receipt).to_string();
                Box::pin(async move {
                    let stored = lease.set_receipts(&text).await;
                    Event::Recorded(
                        stored.and_then(|is_ours| is_ours.then_some(()).ok_or_else(lease_is_gone)),
                    )
                })
            }
            _ => return None,
        };
        Some(Task { work, reply: None })
    }

    fn witness_look(&mut self, read: &Read, now: Duration) {
        let row = read.expected().version::<Row>().cloned();
        let seen = std::mem::replace(&mut self.last_row, row.clone());
        // A vacant row shows no stamp, so under the same term it is a resign to any client.
        let place = |row: &Row| (row.term, row.holder.is_none(), row.stamp);
        if seen.is_some_and(|seen| {
            seen.holder.is_some() && row.as_ref().map(place) < Some(place(&seen))
        }) {
            self.noticed_loss_at = Some(now);
        }
        self.last_read = read.clone();
    }
}

fn new_lease(port: &Rc<Port>, settings: &Settings) -> Rc<SwapLease> {
    let clock = Rc::clone(port);
    let bid = Bid::of(settings);
    Rc::new(SwapLease::new(Rc::clone(port) as _, bid, move || {
        clock.now.get()
    }))
}

impl World {
    /// Lets the lease go on with the process's open request at `place`.
    pub fn advance_task(&mut self, index: usize, place: usize) {
        let process = &mut self.processes[index];
        let client = process.swap.as_mut().unwrap();
        let open = &mut process.open[place];
        let task = open.task.as_mut().unwrap();
        let is_look = matches!(
            open.request,
            Request::Campaign | Request::Look | Request::Watch
        );
        if let (true, Some(Ok(Outcome::Read(read)))) = (is_look, &task.reply) {
            client.witness_look(read, self.now);
        }
        client
            .port
            .now
            .set(self.hosts[process.host].clock.read(self.now));
        client.port.received.set(task.reply.take());
        let mut context = Context::from_waker(Waker::noop());
        if let Poll::Ready(event) = task.work.as_mut().poll(&mut context) {
            let is_standing_by = matches!(&event, Event::Campaigned(Ok(Campaign::Held(_)), _));
            if is_standing_by && self.sabotage == Some(Sabotage::ForgetSightings) {
                client.lease = new_lease(&client.port, &process.settings);
            }
            open.task = None;
            open.response = Some(event.into());
            return;
        }
        let call = Call {
            operation: client.port.sent.take().unwrap(),
            process: process.id,
            host: process.host,
            last_read: client.last_read.clone(),
        };
        let (host, id) = (process.host, open.id);
        self.send(Some(host), id, Question::Swap(call.into()));
    }
}
