//! The name that a room has in a store. A stored format: every version must agree on it.

use crate::core::text::hex;
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};
use std::cell::RefCell;

/// Names that begin like this are always hashed, so no plain name can pose as a hashed one.
const RESERVED_PREFIX: &str = "lxh-";

fn map(room: &str, store_accepts: bool) -> String {
    if store_accepts && !room.starts_with(RESERVED_PREFIX) {
        room.to_owned()
    } else {
        hashed(room)
    }
}

fn hashed(room: &str) -> String {
    format!(
        "{RESERVED_PREFIX}{}",
        hex(&digest(&SHA256, room.as_bytes()).as_ref()[..20])
    )
}

pub fn for_rows(room: &str) -> String {
    map(room, true)
}

pub fn is_octostore_id(name: &str) -> bool {
    (8..=64).contains(&name.len())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

pub fn for_octostore(room: &str) -> String {
    map(room, is_octostore_id(room))
}

/// Longer than any hashed name, so it is no room's.
pub fn for_octostore_receipt(room: &str, bucket: u64) -> String {
    format!("{}-{bucket:x}", hashed(room))
}

/// A lock is a key prefix, so a holder of `a/b` would block `a`.
pub fn for_etcd(room: &str) -> String {
    map(room, !room.contains('/'))
}

pub fn is_dns_label(label: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !label.is_empty()
        && label.bytes().all(is_allowed)
        && !label.starts_with('-')
        && !label.ends_with('-')
}

pub fn for_kubernetes(room: &str) -> String {
    map(room, room.split('.').all(is_dns_label))
}

/// 128 random bits, spelled so that every store takes them as a name.
pub fn random_token() -> String {
    hex(&generate::<[u8; 16]>(&SystemRandom::new())
        .expect("the kernel has random numbers")
        .expose())
}

/// The secret by which a retry recognises its own win.
///
/// After a resign the next bid gets a new one, or a resign that was delayed on its way could
/// release the next lease.
#[derive(Default)]
pub struct Claim(RefCell<ClaimState>);

#[derive(Default)]
struct ClaimState {
    token: Option<String>,
    spent: bool,
}

impl Claim {
    pub fn for_bid(&self) -> String {
        let mut state = self.0.borrow_mut();
        if std::mem::take(&mut state.spent) {
            state.token = None;
        }
        state.token.get_or_insert_with(random_token).clone()
    }

    /// `None` if we have no bid that could have won.
    pub fn token(&self) -> Option<String> {
        let state = self.0.borrow();
        state.token.clone().filter(|_| !state.spent)
    }

    pub fn for_resigning(&self) -> Option<String> {
        let mut state = self.0.borrow_mut();
        state.spent = true;
        state.token.clone()
    }
}
