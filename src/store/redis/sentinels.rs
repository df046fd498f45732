//! Which server a majority of the Sentinels call the primary.
//!
//! A deposed primary goes on answering, and so may its replicas. So we use a server only once a
//! majority names it, and believe each answer only if a majority still does so afterwards. Any two
//! majorities share a Sentinel, so all that counts on the old primary precedes our first request to
//! the new one, where the wait for forgotten leases begins.

use super::connection::{Connection, Dialer};
use crate::core::failure::{Answer, Failure, FailureKind};
use crate::net::socket::Address;
use crate::net::{Token, within};
use futures_util::future::select_ok;
use futures_util::{StreamExt, stream::FuturesUnordered};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_millis(1500);
const MOST_MEMBERS: usize = 32;

struct Member {
    address: Address,
    idle: Cell<Option<Connection>>,
}

struct Vote {
    /// One Sentinel may have several addresses.
    voter: String,
    primary: Address,
    /// How many Sentinels it knows of, itself included.
    voters: usize,
    /// Where it knows the Sentinels to be, itself included. Empty if the endpoint names enough.
    peers: Vec<Address>,
}

#[derive(Default)]
struct Tally {
    /// The primary that each voter names.
    votes: HashMap<String, Address>,
    /// The most Sentinels that any voter knows of.
    voters: usize,
    /// The addresses of Sentinels that the voters told of.
    peers: Vec<Address>,
}

impl Tally {
    fn add(&mut self, vote: Vote) {
        self.voters = self.voters.max(vote.voters);
        self.peers.extend(vote.peers);
        self.votes.insert(vote.voter, vote.primary);
    }

    fn majority_of(&self, voters: usize) -> Option<&Address> {
        let count = |primary| {
            self.votes
                .values()
                .filter(|named| *named == primary)
                .count()
        };
        self.votes
            .values()
            .find(|primary| count(*primary) > voters / 2)
    }
}

pub struct Sentinels {
    dialer: Dialer,
    /// With the primary's password, for Sentinels that want one and were given none.
    fallback: Option<Dialer>,
    name: String,
    /// First those of the endpoint, then those that the last count told us of.
    members: RefCell<Vec<Rc<Member>>>,
    /// How many Sentinels the endpoint names.
    listed: usize,
    /// How many Sentinels there were at the last count, in case those that answer now know of fewer.
    voters: Cell<usize>,
}

impl Sentinels {
    pub fn new(dialer: Dialer, password: Option<Token>, name: &str, addresses: &[Address]) -> Self {
        let mut fallback = dialer.clone();
        fallback.login.password = password;
        let may_help = dialer.login.password.is_none() && fallback.login.password.is_some();
        let sentinels = Self {
            dialer,
            fallback: may_help.then_some(fallback),
            name: name.to_owned(),
            members: RefCell::default(),
            listed: addresses.len(),
            voters: Cell::default(),
        };
        for address in addresses {
            sentinels.admit(address.clone());
        }
        sentinels
    }

    /// `None` if the address is known already.
    fn admit(&self, address: Address) -> Option<Rc<Member>> {
        let mut members = self.members.borrow_mut();
        let is_known = members.iter().any(|member| member.address == address);
        if is_known || members.len() >= MOST_MEMBERS {
            return None;
        }
        let member = Rc::new(Member {
            address,
            idle: Cell::default(),
        });
        members.push(Rc::clone(&member));
        Some(member)
    }

    pub async fn primary(&self) -> Answer<Address> {
        let mut tally = Tally::default();
        let primary = self.count_votes(&mut tally).await;
        // A Sentinel that has moved, as a pod does, is no longer told of at its old address.
        if !tally.peers.is_empty() {
            let mut members = self.members.borrow_mut();
            let is_gone = |member: &mut Rc<Member>| !tally.peers.contains(&member.address);
            let learned = self.listed.min(members.len())..;
            members.extract_if(learned, is_gone).for_each(drop);
        }
        primary
    }

    async fn count_votes(&self, tally: &mut Tally) -> Answer<Address> {
        let ask = |member: Rc<Member>| async move { within(TIMEOUT, self.ask(&member)).await };
        let members = self.members.borrow().clone();
        let mut pending: FuturesUnordered<_> = members.into_iter().map(ask).collect();
        let mut failures = vec![];
        let mut voters = 0;
        while let Some(answer) = pending.next().await {
            match answer {
                Ok(vote) => {
                    let newcomers = vote
                        .peers
                        .iter()
                        .filter_map(|peer| self.admit(peer.clone()));
                    pending.extend(newcomers.map(ask));
                    tally.add(vote);
                }
                Err(failure) => failures.push(failure),
            }
            // A Sentinel that has just started knows of no others, so those that we name count too,
            // unless their answers show two of them to be the same.
            let distinct = tally.votes.len() + failures.len() + pending.len();
            let known = tally.voters.max(self.voters.get());
            voters = known.max(self.listed.min(distinct));
            if let Some(primary) = tally.majority_of(voters) {
                self.voters.set(tally.voters);
                return Ok(primary.clone());
            }
        }
        Err(self.no_majority(tally.votes.len(), voters, failures))
    }

    fn no_majority(&self, answers: usize, voters: usize, failures: Vec<Failure>) -> Failure {
        let is_lasting = |failure: &Failure| failure.kind != FailureKind::Transient;
        let worst = failures.into_iter().max_by_key(is_lasting);
        let name = &self.name;
        match worst {
            Some(failure) if answers == 0 => failure,
            Some(failure) if answers <= voters / 2 => Failure::transient(format!(
                "only {answers} of the {voters} Sentinels of '{name}' answered, and a majority \
                 must: {}",
                failure.message
            )),
            _ => Failure::transient(format!(
                "no majority of the {voters} Sentinels names one primary of '{name}'; wait for \
                 the failover to end, or check them"
            )),
        }
    }

    async fn connect(&self, address: &Address) -> Answer<Connection> {
        let greeted = async |dialer: &Dialer| {
            let mut connection = dialer.connect(address).await?;
            connection.call::<()>(&["SENTINEL", "MYID"]).await?;
            Answer::Ok(connection)
        };
        let is_denied = |failure: &Failure| failure.kind == FailureKind::Denied;
        let mut answer = greeted(&self.dialer).await;
        if let Some(fallback) = &self.fallback
            && answer.as_ref().is_err_and(is_denied)
        {
            answer = greeted(fallback).await;
        }
        answer.map_err(|failure| {
            if !is_denied(&failure) {
                return failure;
            }
            Failure::denied(format!(
                "Sentinel at {address} refuses our login; check ?sentinel_user= and \
                 ?sentinel_password="
            ))
        })
    }

    async fn connection_to(&self, member: &Member) -> Answer<Connection> {
        match member.idle.take().and_then(Connection::if_usable) {
            Some(connection) => Ok(connection),
            None => self.connect(&member.address).await,
        }
    }

    /// How many replicas could be promoted, by the first Sentinel that answers. While a failover is
    /// under way, the promoted one is still among them, and no longer confirms any write.
    pub async fn live_replicas(&self) -> Answer<usize> {
        let ask = async |member: Rc<Member>| {
            let mut connection = self.connection_to(&member).await?;
            let replicas: Vec<Fields> = connection
                .call(&["SENTINEL", "REPLICAS", &self.name])
                .await?;
            member.idle.set(Some(connection));
            let is_down = |replica: &&Fields| {
                replica
                    .get("flags")
                    .is_some_and(|flags| flags.contains("s_down"))
            };
            Ok(replicas.len() - replicas.iter().filter(is_down).count())
        };
        let members = self.members.borrow().clone();
        let asking = members
            .into_iter()
            .map(|member| Box::pin(within(TIMEOUT, ask(member))));
        Ok(select_ok(asking).await?.0)
    }

    async fn ask(&self, member: &Member) -> Answer<Vote> {
        let mut connection = self.connection_to(member).await?;
        let name = self.name.as_str();
        let commands: [&[&str]; 3] = [
            &["SENTINEL", "MYID"],
            &["SENTINEL", "GET-MASTER-ADDR-BY-NAME", name],
            &["SENTINEL", "SENTINELS", name],
        ];
        let (voter, primary, others): (_, Option<(String, u16)>, Vec<Fields>) =
            connection.call_all(&commands).await.map_err(|failure| {
                if !failure.message.contains("No such master") {
                    return failure;
                }
                Failure::unusable(format!(
                    "{} knows no primary called '{name}'; check the endpoint",
                    connection.server
                ))
            })?;
        member.idle.set(Some(connection));
        let (host, port) =
            primary.ok_or_else(|| Failure::transient("a Sentinel names no primary"))?;
        let voters = others.len() + 1;
        let mut peers = vec![];
        if voters > self.listed {
            peers.extend(others.iter().filter_map(address_in));
            peers.push(member.address.clone());
        }
        Ok(Vote {
            voter,
            primary: tcp_address(&host, port),
            voters,
            peers,
        })
    }
}

/// What a Sentinel knows of another, or of a server.
type Fields = HashMap<String, String>;

fn tcp_address(host: &str, port: u16) -> Address {
    Address::Tcp {
        host: host.to_lowercase(),
        port,
    }
}

fn address_in(fields: &Fields) -> Option<Address> {
    Some(tcp_address(
        fields.get("ip")?,
        fields.get("port")?.parse().ok()?,
    ))
}
