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
    mod octostore;
    mod once_per;
    #[cfg(feature = "postgres")]
    mod postgres;
    mod retries;
    mod running;
    mod scale;
    mod schedules;
    mod soak;
    mod terminal;
    mod timeline;
    mod transparency;
}
