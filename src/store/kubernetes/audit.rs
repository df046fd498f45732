//! The rights that we lack in this namespace, by the API server's own word.

use super::api::Api;
use crate::core::failure::Answer;
use crate::store::names::{self, Part};

pub async fn audit(api: &Api, room: &str) -> Answer<Vec<String>> {
    let lease = names::for_kubernetes(room, Part::Slot(0));
    let ledger = names::for_kubernetes(room, Part::Ledger);
    let exists = api.look(&lease).await?.0.is_some();
    let without_create = if exists {
        "no Lease can be made for a new room, a slot or the history"
    } else {
        "the room's Lease cannot be made"
    };
    // A Role may be limited to some names, so the room's own are asked for.
    let needs = [
        ("create", None, without_create),
        ("update", Some(&lease), "the room cannot be won"),
        ("watch", Some(&lease), "standbys must poll"),
        ("get", Some(&ledger), "the history cannot be read"),
        ("update", Some(&ledger), "runs leave no history"),
        ("list", None, "'lead-exec list' cannot work"),
    ];
    let mut findings = vec![];
    for (verb, name, effect) in needs {
        if api.allows(verb, name.map(String::as_str)).await? == Some(false) {
            let of_lease = name.map(|name| format!(", for the Lease {name}"));
            let cure = api.cure_for_lacking(verb);
            findings.push(format!("{effect}; {cure}{}", of_lease.unwrap_or_default()));
        }
    }
    Ok(findings)
}
