//! The name that a room has in a store. A stored format: every version must agree on it.

use crate::core::text::hex;
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};

/// Names that begin like this are always hashed, so no plain name can pose as a hashed one.
const RESERVED_PREFIX: &str = "lxh-";
/// No room's name holds a control character.
pub const ETCD_SEPARATOR: char = '\u{1f}';

/// One of the things that a room has in a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// A lease. Slot 0 is the room itself.
    Slot(u8),
    /// The lease that `doctor` tries out.
    Probe,
    Ledger,
    Controls,
    /// What `--keep-output` keeps. No listing fetches it, so [`parse`] does not know it.
    Output,
    /// On a store that keeps no data: the one receipt of a span of time.
    Receipt(u64),
}

impl Part {
    /// As opposed to a lease.
    pub fn is_record(self) -> bool {
        !matches!(self, Self::Slot(_) | Self::Probe)
    }

    fn from_suffix(suffix: &str) -> Option<Self> {
        match suffix {
            "probe" => Some(Self::Probe),
            "ledger" => Some(Self::Ledger),
            "controls" => Some(Self::Controls),
            _ => suffix.strip_prefix("slot-")?.parse().ok().map(Self::Slot),
        }
    }

    /// `None` for the room itself.
    fn suffix(self) -> Option<String> {
        match self {
            Self::Slot(0) => None,
            Self::Slot(slot) => Some(format!("slot-{slot}")),
            Self::Probe => Some("probe".to_owned()),
            Self::Ledger => Some("ledger".to_owned()),
            Self::Controls => Some("controls".to_owned()),
            Self::Output => Some("output".to_owned()),
            Self::Receipt(bucket) => Some(format!("{bucket:x}")),
        }
    }
}

pub fn hashed(room: &str) -> String {
    let hash = digest(&SHA256, room.as_bytes());
    format!("{RESERVED_PREFIX}{}", hex(&hash.as_ref()[..20]))
}

/// A part's name is longer than a hashed name and begins like one, so it is no room's.
pub fn map(room: &str, part: Part, store_accepts_room: bool) -> String {
    match part.suffix() {
        Some(suffix) => format!("{}-{suffix}", hashed(room)),
        None if store_accepts_room && !room.starts_with(RESERVED_PREFIX) => room.to_owned(),
        None => hashed(room),
    }
}

/// A room, as far as a name in a store tells it.
#[derive(Clone, Debug, PartialEq)]
pub struct RoomName {
    /// The same for all of a room's parts.
    pub hashed: String,
    pub plain: Option<String>,
}

/// Undoes [`map`]. `None` for a reserved name that this release does not know.
pub fn parse(name: &str) -> Option<(RoomName, Part)> {
    if !name.starts_with(RESERVED_PREFIX) {
        let room = RoomName {
            hashed: hashed(name),
            plain: Some(name.to_owned()),
        };
        return Some((room, Part::Slot(0)));
    }
    let (hashed, rest) = name.split_at_checked(RESERVED_PREFIX.len() + 40)?;
    let part = match rest {
        "" => Part::Slot(0),
        _ => Part::from_suffix(rest.strip_prefix('-')?)?,
    };
    Some((
        RoomName {
            hashed: hashed.to_owned(),
            plain: None,
        },
        part,
    ))
}

/// Undoes [`for_etcd`].
pub fn parse_etcd(name: &str) -> Option<(RoomName, Part)> {
    match name.split_once(ETCD_SEPARATOR) {
        Some((room, suffix)) => Some((parse(room)?.0, Part::from_suffix(suffix)?)),
        None => parse(name),
    }
}

pub fn for_rows(room: &str, part: Part) -> String {
    map(room, part, true)
}

pub fn is_octostore_id(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    (8..=64).contains(&name.len()) && name.bytes().all(is_allowed)
}

pub fn for_octostore(room: &str, part: Part) -> String {
    map(room, part, is_octostore_id(room))
}

/// A lock is a key prefix, so a holder of `a/b` would block `a`. Every part begins with the room's
/// own key, so that a right on that prefix covers it.
pub fn for_etcd(room: &str, part: Part) -> String {
    let key = map(room, Part::Slot(0), !room.contains('/'));
    match part.suffix() {
        Some(suffix) => format!("{key}{ETCD_SEPARATOR}{suffix}"),
        None => key,
    }
}

pub fn is_dns_label(label: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !label.is_empty()
        && label.bytes().all(is_allowed)
        && !label.starts_with('-')
        && !label.ends_with('-')
}

pub fn for_kubernetes(room: &str, part: Part) -> String {
    map(room, part, room.split('.').all(is_dns_label))
}

/// 128 random bits, spelled so that every store takes them as a name.
pub fn random_token() -> String {
    hex(&generate::<[u8; 16]>(&SystemRandom::new())
        .expect("the kernel has random numbers")
        .expose())
}
