//! From a room's notifications to what is worth another look.

use super::line::Line;
use super::listener::Listener;
use super::seat::Seat;
use super::session::Notice;
use crate::core::failure::Answer;
use crate::core::lease::Term;
use crate::core::time::Moment;
use crate::store::backend::{Change, Changes};
use crate::store::names;
use crate::store::rows::Topic;
use crate::store::rows::queue::Announcement;
use futures_util::stream;
use std::rc::Rc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

const POLL_MS: std::ops::Range<u64> = 400..800;

pub fn changes(line: Rc<Line>, table: String, topic: Topic) -> Changes {
    let waiter = Waiter {
        line,
        table,
        topic,
        listener: None,
        table_oid: None,
        seat: None,
        look_at: None,
    };
    Box::pin(stream::try_unfold(waiter, |mut waiter| async {
        Ok(Some((waiter.next().await?, waiter)))
    }))
}

struct Waiter {
    line: Rc<Line>,
    table: String,
    topic: Topic,
    listener: Option<Listener>,
    /// Rooms of one name share a channel even if they are in different tables.
    table_oid: Option<String>,
    seat: Option<Seat>,
    /// The lease may be vacant, and is left to those ahead of us until then.
    look_at: Option<Instant>,
}

impl Waiter {
    async fn next(&mut self) -> Answer<Change> {
        loop {
            if self.seat.as_ref().is_some_and(Seat::may_reach_front) {
                self.move_up().await;
            }
            let Some(listener) = self.listener.as_mut().filter(|found| found.is_open()) else {
                return self.listen().await;
            };
            // A leader does not poll: it reads the controls at each renewal anyway.
            if self.topic.slots > 0 && !listener.is_known_to_hear() {
                sleep(Duration::from_millis(fastrand::u64(POLL_MS))).await;
                listener.probe(&self.line).await;
                if listener.is_known_to_hear() {
                    return self.listen().await;
                }
                return Ok(Change::Unknown);
            }
            let notice = match self.look_at {
                Some(look_at) => timeout_at(look_at, listener.next()).await,
                None => Ok(listener.next().await),
            };
            match notice {
                Ok(Notice::Closed) => self.listener = None,
                Ok(Notice::Notification { payload, heard_at }) => {
                    if let Some(change) = self.on_notification(&payload, heard_at) {
                        return Ok(change);
                    }
                }
                Err(_) => {
                    self.look_at = None;
                    self.seat.iter_mut().for_each(Seat::count_absence);
                    return Ok(Change::Unknown);
                }
            }
        }
    }

    async fn listen(&mut self) -> Answer<Change> {
        self.listener = None;
        self.seat = None;
        self.look_at = None;
        let channel = names::hashed(&self.topic.room);
        let listener = Listener::start(&self.line, channel, self.topic.hears_old_release).await?;
        if self.topic.slots > 0 {
            self.table_oid = listener.survey(self.table.clone()).await;
            listener.probe(&self.line).await;
        }
        // Behind a pooler, the lock would stay with a connection that is not ours.
        if let Some(queue) = self
            .topic
            .queue
            .as_ref()
            .filter(|_| listener.is_known_to_hear())
        {
            self.seat = Some(Seat::new(&listener.wire, &queue.name));
        }
        self.listener = Some(listener);
        self.move_up().await;
        Ok(Change::Unknown)
    }

    async fn move_up(&mut self) {
        if let Some(seat) = self.seat.take() {
            self.seat = tokio::spawn(seat.move_up()).await.unwrap_or_default();
        }
        if let Some(queue) = &self.topic.queue {
            queue.delay.set(self.delay());
        }
    }

    fn delay(&self) -> Duration {
        self.seat.as_ref().map_or(Duration::ZERO, Seat::delay)
    }

    fn on_notification(&mut self, payload: &str, heard_at: Moment) -> Option<Change> {
        let (name, details) = payload.split_once('\n').unwrap_or((payload, ""));
        let Some(queue) = self.topic.queue.clone() else {
            return self.topic.change_of(name);
        };
        if name != queue.name {
            let change = self.topic.change_of(name);
            return change.filter(|change| *change == Change::Controls);
        }
        let announcement = self.announcement(details, heard_at);
        if announcement.as_ref().is_some_and(Announcement::is_win) {
            self.look_at = None;
            self.seat.iter_mut().for_each(Seat::count_win);
            queue.delay.set(self.delay());
        } else if !self.delay().is_zero() {
            let look_at = Instant::now() + self.delay();
            self.look_at.get_or_insert(look_at);
            return None;
        }
        queue.announcement.set(announcement);
        Some(Change::Unknown)
    }

    /// `details` are three lines: the table's OID, the term and the holder.
    fn announcement(&self, details: &str, heard_at: Moment) -> Option<Announcement> {
        let (table_oid, rest) = details.split_once('\n')?;
        let (term, holder) = rest.split_once('\n')?;
        if self.table_oid.as_deref() != Some(table_oid) {
            return None;
        }
        Some(Announcement {
            term: Term(term.parse().ok()?),
            holder: holder.to_owned(),
            heard_at,
        })
    }
}
