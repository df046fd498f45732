//! In real containers, and with a real container as the job. `tests/containers.sh` runs these.

#[path = "../support/mod.rs"]
mod support;

mod as_entrypoint;
mod as_job;
mod engine;
