//! What a server says of itself, and what follows from that for a lease.

use super::url::NO_CLUSTER;
use crate::core::failure::{Answer, Failure};
use crate::core::text::excerpt;

/// The reply to `INFO`.
#[derive(Clone)]
pub struct Info(pub String);

impl Info {
    fn field(&self, name: &str) -> Option<&str> {
        let mut fields = self.0.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    fn number(&self, name: &str) -> u64 {
        let number = self.field(name).and_then(|text| text.parse().ok());
        number.unwrap_or_default()
    }

    /// Refuses a server on which the scripts cannot keep the promise.
    pub fn check(&self, server: &str) -> Answer<()> {
        let mode = self.field("redis_mode").or(self.field("server_mode"));
        let version = self.field("redis_version").unwrap_or("unknown");
        let major = version.split('.').next().and_then(|text| text.parse().ok());
        let problem = if mode == Some("cluster") || self.number("cluster_enabled") == 1 {
            format!("is part of a cluster, and {NO_CLUSTER}")
        } else if mode == Some("sentinel") {
            "is a Sentinel; write the endpoint as redis+sentinel://HOST,HOST,HOST/NAME".to_owned()
        } else if self.field("upstash_version").is_some() {
            "is Upstash, where both sides of a partition take writes, so two jobs could run; use \
             another store"
                .to_owned()
        } else if major < Some(7_u32) {
            format!("has version {}; use 7.0 or later", excerpt(version))
        } else if self.field("run_id").is_none() {
            "does not tell when it has restarted and forgotten its leases; use another store"
                .to_owned()
        } else {
            return Ok(());
        };
        Err(Failure::unusable(format!("{server} {problem}")))
    }

    pub fn is_primary(&self) -> bool {
        self.field("role") == Some("master")
    }

    /// A replica that is still being filled confirms nothing, and cannot be promoted.
    pub fn online_replicas(&self) -> usize {
        self.0.matches(",state=online,").count()
    }

    /// How the server could drop a live lease without a trace, and the cure.
    pub fn eviction(&self) -> Option<String> {
        let policy = self.field("maxmemory_policy")?;
        (policy.starts_with("allkeys") && self.number("maxmemory") > 0).then(|| {
            format!(
                "Redis may evict a lease under maxmemory-policy {}, and then two jobs can run; \
                 set it to noeviction or a volatile- policy",
                excerpt(policy)
            )
        })
    }

    /// How any crash would end a pause, and the cure.
    pub fn volatility(&self) -> Option<String> {
        (self.number("aof_enabled") == 0 && self.online_replicas() == 0).then(|| {
            "Redis has neither an append-only file nor a replica, so a crash ends a pause, and a \
             round can run again; set appendonly yes and appendfsync always"
                .to_owned()
        })
    }
}
