//! Black-box tests of the real binary.

#[macro_use]
mod support;

mod cli {
    mod bad_input;
    mod checks;
    mod containment;
    mod cron_fleet;
    mod crontab;
    mod d1;
    mod doctor;
    mod embedded;
    mod etcd;
    mod every_store;
    mod fence;
    mod history;
    mod hosts;
    mod kept_output;
    mod kubernetes;
    mod logs;
    mod lost_firings;
    mod monitor;
    #[cfg(feature = "mysql")]
    mod mysql;
    mod network;
    mod octostore;
    mod once_per;
    mod pause;
    #[cfg(feature = "postgres")]
    mod postgres;
    mod recipes;
    #[cfg(feature = "redis")]
    mod redis;
    mod retries;
    mod rollback;
    mod running;
    #[cfg(feature = "s3")]
    mod s3;
    mod scale;
    mod schedules;
    mod settings;
    mod shell_lines;
    mod slots;
    mod soak;
    mod standbys;
    mod step_down;
    mod terminal;
    mod timeline;
    mod transparency;
}
