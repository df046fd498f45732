//! Black-box tests of the real binary.

#[macro_use]
mod support;

mod cli {
    mod bad_input;
    mod containment;
    mod d1;
    mod embedded;
    mod etcd;
    mod every_store;
    mod fence;
    mod hosts;
    mod kubernetes;
    mod logs;
    #[cfg(feature = "mysql")]
    mod mysql;
    mod octostore;
    mod once_per;
    #[cfg(feature = "postgres")]
    mod postgres;
    #[cfg(feature = "redis")]
    mod redis;
    mod retries;
    mod running;
    #[cfg(feature = "s3")]
    mod s3;
    mod scale;
    mod schedules;
    mod soak;
    mod terminal;
    mod timeline;
    mod transparency;
}
