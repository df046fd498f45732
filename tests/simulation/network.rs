//! Between the store and its clients: packets that are lost, late, reordered or refused.

use crate::coverage::Feature;
use crate::process::Open;
use crate::sabotage::Sabotage;
use crate::store::{Call, Response, failed};
use crate::swap;
use crate::time::{MS, NEVER, one_in, up_to};
use crate::world::{World, note};
use lead_exec::core::controls::{Amendment, Controls};
use lead_exec::core::election::protocol::Request;
use lead_exec::core::failure::{Answer, Failure};
use lead_exec::core::lease::Leader;
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Debug)]
pub enum Question {
    Candidate(Call),
    Swap(Box<swap::Call>),
    /// The operator's.
    ReadControls,
    WriteControls {
        over: u64,
        controls: Box<Controls>,
    },
    Leader(u8),
}

#[derive(Debug)]
pub enum Reply {
    Candidate(Response),
    Swap(Answer<swap::Outcome>),
    /// To the operator. The controls come with their version.
    Controls(u64, Box<Controls>),
    Written(bool),
    Leader(Option<Leader>),
    Failed,
}

enum Packet {
    /// From a host, or else from the operator.
    Question(Option<usize>, u64, Question),
    Reply(u64, Reply),
}

#[derive(Default)]
pub struct Network {
    /// By arrival, and then by sending.
    packets: BTreeMap<(Duration, u64), Box<Packet>>,
    /// They wait in the store for news.
    pub watches: Vec<(u64, Call)>,
}

impl Network {
    pub fn due_at(&self) -> Duration {
        let first = self.packets.first_key_value();
        first.map_or(NEVER, |((at, _), _)| *at)
    }
}

impl World {
    pub fn send(&mut self, host: Option<usize>, id: u64, question: Question) {
        if let Question::Candidate(call) = &question
            && self.is_never_answered(&call.request)
        {
            return;
        }
        self.transmit(host, Packet::Question(host, id, question));
    }

    fn is_never_answered(&mut self, request: &Request) -> bool {
        let store = self.scenario.store;
        match request {
            Request::Watch => !store.notifies,
            Request::WatchControls => !store.notifies || !store.keeps_data(),
            // Only a false alarm now and then.
            Request::WatchOwnLease => !one_in(&mut self.random, 20),
            _ => false,
        }
    }

    fn happens(&mut self, in_a_hundred: u8) -> bool {
        self.is_rough() && self.random.u8(..100) < in_a_hundred
    }

    fn transmit(&mut self, host: Option<usize>, packet: Packet) {
        if host.is_some_and(|host| self.now < self.hosts[host].cut_off_until) {
            return;
        }
        if self.happens(self.scenario.loss) {
            return self.seen.add(Feature::PacketLost);
        }
        let mut longest = MS * 5;
        if self.happens(self.scenario.loss + 5) {
            self.seen.add(Feature::PacketLate);
            longest = match one_in(&mut self.random, 4) {
                true => self.scenario.ttl * 2,
                false => self.scenario.ttl / 4,
            };
        }
        let at = self.now + up_to(&mut self.random, longest);
        let serial = self.next_serial();
        self.network.packets.insert((at, serial), packet.into());
    }

    pub fn deliver_packet(&mut self) {
        let (_, packet) = self.network.packets.pop_first().unwrap();
        match *packet {
            Packet::Question(host, id, question) => self.receive(host, id, question),
            Packet::Reply(id, Reply::Candidate(response)) => {
                if let Some(open) = self.open_request(id) {
                    open.response = Some(response);
                }
            }
            Packet::Reply(id, Reply::Swap(reply)) => {
                if let Some(task) = self.open_request(id).and_then(|open| open.task.as_mut()) {
                    task.reply = Some(reply);
                }
            }
            Packet::Reply(id, reply) => self.operator.receive(id, reply),
        }
    }

    fn open_request(&mut self, id: u64) -> Option<&mut Open> {
        let processes = self.processes.iter_mut();
        processes
            .flat_map(|process| &mut process.open)
            .find(|open| open.id == id)
    }

    fn receive(&mut self, host: Option<usize>, id: u64, question: Question) {
        if let Some(failure) = self.refusal(host) {
            let reply = failure_of(&question, failure);
            return self.transmit(host, Packet::Reply(id, reply));
        }
        let false_failure = self
            .happens(self.scenario.loss / 2)
            .then(|| failure_of(&question, Failure::transient("502, yet done")));
        let versions = (self.store.leases_version, self.store.controls_version);
        let Some(reply) = self.serve(id, question) else {
            return;
        };
        if false_failure.is_some() {
            self.seen.add(Feature::DoneYetFailed);
        }
        self.transmit(host, Packet::Reply(id, false_failure.unwrap_or(reply)));
        if versions != (self.store.leases_version, self.store.controls_version) {
            self.notify();
        }
    }

    fn refusal(&self, host: Option<usize>) -> Option<Failure> {
        if self.now < self.store.down_until {
            return Some(Failure::transient("connection refused"));
        }
        let (failure, until) = self.hosts[host?].refusal.as_ref()?;
        (self.now < *until).then(|| failure.clone())
    }

    fn serve(&mut self, id: u64, question: Question) -> Option<Reply> {
        note!(self, "store <- {question:?}");
        let version = self.store.controls_version;
        Some(match question {
            Question::Candidate(call) => Reply::Candidate(self.serve_candidate(id, call)?),
            Question::Swap(call) => Reply::Swap(Ok(self.serve_swap(*call))),
            Question::ReadControls => Reply::Controls(version, self.store.controls(self.now)),
            Question::WriteControls { over, .. } if over != version => Reply::Written(false),
            Question::WriteControls { controls, .. } => {
                self.store.set_controls(*controls);
                Reply::Written(true)
            }
            Question::Leader(slot) => Reply::Leader(self.store.leader(slot, self.now)),
        })
    }

    fn serve_candidate(&mut self, id: u64, mut call: Call) -> Option<Response> {
        if self.store.has_no_news(&call) {
            self.network.watches.push((id, call));
            return None;
        }
        if let Request::Amend(amendment) = &mut call.request {
            // It compares and swaps, and only a client that still waits tries again.
            if call.version != Some(self.store.controls_version) {
                self.open_request(id)?;
            }
            if let (Some(Sabotage::LeaveSlotUnentered), Amendment::Slots(slots)) =
                (self.sabotage, &mut *amendment)
            {
                *slots = 1;
            }
            self.witness_amendment(amendment);
        }
        Some(self.store.serve(self.now, call))
    }

    fn notify(&mut self) {
        for (id, call) in std::mem::take(&mut self.network.watches) {
            let host = call.host;
            if self.open_request(id).is_some()
                && let Some(response) = self.serve_candidate(id, call)
            {
                self.transmit(Some(host), Packet::Reply(id, Reply::Candidate(response)));
            }
        }
    }
}

fn failure_of(question: &Question, failure: Failure) -> Reply {
    match question {
        Question::Candidate(call) => Reply::Candidate(failed(&call.request, failure).into()),
        Question::Swap(_) => Reply::Swap(Err(failure)),
        _ => Reply::Failed,
    }
}
