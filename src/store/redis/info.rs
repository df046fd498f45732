//! What a server says of itself, and what follows from that for a lease.

use super::url::NO_CLUSTER;
use crate::core::failure::{Answer, Failure};
use crate::core::text::excerpt;

/// The reply to `INFO`.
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

    /// `replicas` is how many must have each write, if the endpoint says.
    pub fn warnings(&self, replicas: Option<u8>) -> Vec<String> {
        let mut warnings = vec![];
        let policy = self.field("maxmemory_policy").unwrap_or_default();
        if policy.starts_with("allkeys") && self.number("maxmemory") > 0 {
            warnings.push(format!(
                "Redis may evict a lease under maxmemory-policy {}, and then two jobs can run; \
                 set it to noeviction or a volatile- policy",
                excerpt(policy)
            ));
        }
        if replicas.is_none() && self.number("connected_slaves") > 0 {
            warnings.push(format!(
                "Redis has replicas, and after a failover the old primary goes on granting \
                 leases; use redis+sentinel://, or add ?replicas={}",
                self.number("connected_slaves")
            ));
        }
        warnings
    }

    /// What only `doctor` tells.
    pub fn findings(&self, replicas: Option<u8>, has_sentinels: bool) -> Vec<String> {
        let mut findings = self.warnings(replicas);
        let connected = self.number("connected_slaves");
        if !has_sentinels && replicas.is_some_and(|replicas| u64::from(replicas) < connected) {
            findings.push(format!(
                "a replica that need not confirm writes can be promoted while the old primary \
                 goes on granting leases; use redis+sentinel://, or set ?replicas={connected}"
            ));
        }
        if has_sentinels && replicas.is_some_and(|replicas| u64::from(replicas) == connected) {
            findings.push(
                "there is no replica to spare, so after a failover no job runs until the old \
                 primary is back; add a replica"
                    .to_owned(),
            );
        }
        if self.number("aof_enabled") == 0 {
            findings.push(
                "a restart of Redis forgets leases, and the newest receipts and pauses, so jobs \
                 stop and a round can run again; set appendonly yes and appendfsync always"
                    .to_owned(),
            );
        }
        findings
    }
}
