//! From a room's notifications to what is worth another look.

use super::interest::{self, Interest};
use super::line::Line;
use super::listener::Listener;
use super::rush::{self, Rush};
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
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

/// A server that ends each connection at once must not keep us spinning.
const SHORTEST_LISTEN: Duration = Duration::from_millis(500);
const POLL_MS: std::ops::Range<u64> = 400..800;

pub fn changes(line: Rc<Line>, table: String, topic: Topic, rush: Rc<Rush>) -> Changes {
    let waiter = Waiter {
        line,
        table,
        topic,
        rush,
        listener: None,
        table_oid: None,
        seat: None,
        interest: None,
        look_at: None,
        listened_at: None,
    };
    Box::pin(stream::try_unfold(waiter, |mut waiter| async {
        Ok(Some((waiter.next().await?, waiter)))
    }))
}

struct Waiter {
    line: Rc<Line>,
    table: String,
    topic: Topic,
    rush: Rc<Rush>,
    listener: Option<Listener>,
    /// Rooms of one name share a channel even if they are in different tables.
    table_oid: Option<String>,
    seat: Option<Seat>,
    interest: Option<Interest>,
    /// The lease may be vacant, and is left to those ahead of us until then.
    look_at: Option<Instant>,
    listened_at: Option<Instant>,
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
        self.interest = None;
        self.look_at = None;
        if let Some(listened_at) = self.listened_at {
            sleep_until(listened_at + SHORTEST_LISTEN).await;
        }
        self.listened_at = Some(Instant::now());
        let channel = names::hashed(&self.topic.room);
        let listener = Listener::start(&self.line, channel, self.topic.hears_old_release).await?;
        if self.topic.slots > 0 {
            self.table_oid = listener.survey(self.table.clone()).await;
            listener.probe(&self.line).await;
        }
        // Behind a pooler, the lock would stay with a connection that is not ours.
        if let Some(queue) = &self.topic.queue
            && listener.is_known_to_hear()
        {
            self.seat = Some(Seat::new(&listener.wire, &queue.name));
        }
        self.listener = Some(listener);
        self.move_up().await;
        self.declare_interest().await;
        Ok(Change::Unknown)
    }

    fn needs_wins(&self) -> bool {
        // `hears_old_release` is also set while no leader is known, so no resign is to come.
        let is_in_front = self.seat.as_ref().is_some_and(Seat::is_in_front);
        self.topic.slots > 0 && (self.topic.hears_old_release || !is_in_front)
    }

    async fn declare_interest(&mut self) {
        let listener = self.listener.as_ref();
        let listener = listener.filter(|listener| listener.is_known_to_hear());
        if let Some(listener) = listener.filter(|_| self.needs_wins()) {
            let key = interest::key_of(&names::hashed(&self.topic.room));
            let declared = tokio::spawn(Interest::declare(Arc::clone(&listener.wire), key));
            self.interest = declared.await.unwrap_or_default();
        }
    }

    async fn move_up(&mut self) {
        if let Some(seat) = self.seat.take() {
            self.seat = tokio::spawn(seat.move_up()).await.unwrap_or_default();
        }
        if !self.needs_wins() {
            self.interest = None;
        }
        if let Some(queue) = &self.topic.queue {
            queue.delay.set(self.delay());
        }
    }

    fn delay(&self) -> Duration {
        self.seat.as_ref().map_or(Duration::ZERO, Seat::delay)
    }

    fn delay_in_rush(&self) -> Duration {
        match &self.seat {
            Some(seat) if !seat.is_first() => self.rush.remaining(),
            _ => Duration::ZERO,
        }
    }

    fn on_notification(&mut self, payload: &str, heard_at: Moment) -> Option<Change> {
        if let Some(resigns) = rush::resigns_in(payload) {
            self.rush.on_notice(resigns);
            return None;
        }
        let (name, details) = payload.split_once('\n').unwrap_or((payload, ""));
        let Some(queue) = self.topic.queue.clone() else {
            return self.topic.change_of(name);
        };
        if name != queue.name {
            let change = self.topic.change_of(name);
            return change.filter(|change| *change == Change::Controls);
        }
        let announcement = self.announcement(details, heard_at);
        let delay = self.delay().max(self.delay_in_rush());
        if announcement.as_ref().is_some_and(Announcement::is_win) {
            self.look_at = None;
            self.seat.iter_mut().for_each(Seat::count_win);
            queue.delay.set(self.delay());
        } else if !delay.is_zero() {
            self.look_at.get_or_insert(Instant::now() + delay);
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
