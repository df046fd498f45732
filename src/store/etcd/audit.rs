//! What would weaken the promise on this cluster.

use super::errors::{CURE_FOR_FULL, Error};
use super::gateway::Gateway;
use super::layout::Layout;
use super::wire::Range;
use crate::core::failure::{Answer, FailureKind};
use crate::core::text::excerpt;
use crate::store::names::Part;
use serde_json::{Value, json};

/// A cluster with fewer revisions may be too young for its first compaction.
const REVISIONS_BEFORE_COMPACTION: i64 = 1000;

/// Major, minor and patch.
type Version = [u32; 3];

struct Bug {
    /// The first release without it in each line, oldest line first.
    mended_in: &'static [Version],
    effect: &'static str,
}

const BUGS: [Bug; 2] = [
    Bug {
        mended_in: &[[3, 4, 31], [3, 5, 13]],
        effect: "end a lease early",
    },
    Bug {
        mended_in: &[[3, 4, 42], [3, 5, 28], [3, 6, 9]],
        effect: "answer a read with stale data",
    },
];

impl Bug {
    /// The release to upgrade to, if `version` has this bug.
    fn mend_for(&self, version: Version) -> Option<Version> {
        let mut mends = self.mended_in.iter().copied();
        let nearest = mends.find(|mend| version[..2] <= mend[..2])?;
        (version < nearest).then_some(nearest)
    }
}

pub async fn audit(gateway: &Gateway, room: &str, listed: usize) -> Answer<Vec<String>> {
    let mut findings = vec![];
    let status = ask_if_allowed(gateway, "maintenance/status", json!({})).await?;
    findings.extend(status["version"].as_str().and_then(judge_version));
    let alarms = ask_if_allowed(gateway, "maintenance/alarm", json!({"action": "GET"})).await?;
    findings.extend(judge_alarms(&alarms));
    let members = ask_if_allowed(gateway, "cluster/member/list", json!({})).await?;
    findings.extend(judge_members(&members, listed));
    findings.extend(judge_compaction(gateway, room).await?);
    Ok(findings)
}

/// Newer versions keep some of these calls for root. `Null` stands for such a refusal.
async fn ask_if_allowed(gateway: &Gateway, path: &str, body: Value) -> Answer<Value> {
    match gateway.call(path, body).await {
        Err(failure) if failure.kind == FailureKind::Denied => Ok(Value::Null),
        answer => answer,
    }
}

fn judge_version(text: &str) -> Option<String> {
    let mut numbers = text
        .split(['.', '-', '+'])
        .map(|number| number.parse().ok());
    let version: Version = [numbers.next()??, numbers.next()??, numbers.next()??];
    let mut effects = vec![];
    let mut newest_mend = None;
    for bug in &BUGS {
        if let Some(mend) = bug.mend_for(version) {
            effects.push(bug.effect);
            newest_mend = newest_mend.max(Some(mend));
        }
    }
    let [major, minor, patch] = newest_mend?;
    Some(format!(
        "after a member was paused, etcd {} can {}, so two jobs could overlap; \
         upgrade it to {major}.{minor}.{patch} or later",
        excerpt(text),
        effects.join(" or "),
    ))
}

fn judge_alarms(reply: &Value) -> Vec<String> {
    let alarms = reply["alarms"].as_array().into_iter().flatten();
    let mut names: Vec<_> = alarms.filter_map(|alarm| alarm["alarm"].as_str()).collect();
    names.sort_unstable();
    names.dedup();
    let describe = |name| match name {
        "NOSPACE" => format!("the alarm NOSPACE keeps new candidates out; {CURE_FOR_FULL}"),
        _ => format!(
            "etcd has raised the alarm {}; repair the member that 'etcdctl alarm list' names",
            excerpt(name)
        ),
    };
    names.into_iter().map(describe).collect()
}

fn judge_members(reply: &Value, listed: usize) -> Option<String> {
    let members = reply["members"].as_array()?.iter();
    let voters = members.filter(|member| member["isLearner"] != true).count();
    match voters {
        1 => Some("etcd has one member, so jobs stop while it is down; run three".to_owned()),
        2 => Some("etcd has two members, so jobs stop while either is down; run three".to_owned()),
        3.. if listed == 1 => Some(format!(
            "the endpoint names one of etcd's {voters} members, so jobs stop while that one is \
             down; list them all, unless it is a load balancer"
        )),
        _ => None,
    }
}

/// etcd does not show its settings, but it does show whether its first revision is still there.
async fn judge_compaction(gateway: &Gateway, room: &str) -> Answer<Option<String>> {
    let mut oldest = Layout::new(room, Part::Slot(0)).controls();
    oldest["revision"] = "1".into();
    let reading = gateway.call_unless("kv/range", oldest, Error::is_compacted);
    let Some(Range { header, .. }) = reading.await? else {
        return Ok(None);
    };
    let revisions = header.revision.0;
    Ok((revisions > REVISIONS_BEFORE_COMPACTION).then(|| {
        format!(
            "etcd has kept all of its {revisions} revisions, so it will fill up; \
             start it with --auto-compaction-retention=1h"
        )
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_judged_within_its_own_line() {
        let advice = [
            ("3.3.25", "early or answer", "3.4.42"),
            ("3.4.30", "early or answer", "3.4.42"),
            ("3.4.31", "can answer", "3.4.42"),
            ("3.5.12", "early or answer", "3.5.28"),
            ("3.5.27", "can answer", "3.5.28"),
            ("3.6.0-rc.1", "can answer", "3.6.9"),
        ];
        for (version, effects, mend) in advice {
            let finding = judge_version(version).unwrap();
            assert!(
                finding.contains(effects) && finding.contains(mend),
                "{finding}"
            );
        }
        for version in ["3.4.42", "3.5.28", "3.6.9", "3.7.0", "4.0.0", "unknown"] {
            assert_eq!(judge_version(version), None);
        }
    }
}
