//! Endpoints, whatever is typed.

use super::{for_all, noise};
use lead_exec::store::endpoint::Endpoint;
use lead_exec::store::redaction::without_password;
use proptest::sample::select;

const SCHEMES: &[&str] = &[
    "postgres://",
    "POSTGRESQL://",
    "postgress://",
    "postgres:/",
    "mysql://",
    "redis://",
    "rediss://",
    "redis+sentinel://",
    "s3://",
    "http://",
    "https://",
    "etcd://",
    "etcds://",
    "d1://",
    "kubernetes://",
    "",
];

#[test]
fn any_endpoint_is_read_or_refused_without_showing_its_password() {
    for_all(
        (select(SCHEMES), noise(), noise()),
        |(scheme, before, after)| {
            let _ = Endpoint::parse(&format!("{scheme}{before}{after}"));
            let _ = Endpoint::parse(&format!("sqlite:{before}"));
            let secret = format!("{before}SECRET{after}").replace('&', "");
            for text in [
                format!("{scheme}user:{secret}@host/db"),
                format!("{scheme}host/db?password={secret}&sslmode=disable"),
                format!("{scheme}host/db?ssl-mode=REQUIRED&password=head@{secret}"),
            ] {
                assert!(!without_password(&text).contains("SECRET"), "{text:?}");
                if let Err(error) = Endpoint::parse(&text) {
                    let message = format!("{error:#}");
                    assert!(!message.contains("SECRET"), "{text:?}: {message}");
                }
            }
        },
    );
}

#[test]
fn a_mistyped_endpoint_shows_no_password() {
    let mistyped = [
        "postgres://u:SECRET/db",
        "etcd://root:SECRET",
        "postgres://u:SECRET%40host:x/db",
        "postgress://u:SECRET?retx=SECRET@h/db",
        // With no host beside it, this would pass for a Unix socket, and so go without TLS.
        "postgres://u:SECRET@/db?hostaddr=127.0.0.1&sslmode=verify-full",
    ];
    for text in mistyped {
        let error = format!("{:#}", Endpoint::parse(text).unwrap_err());
        assert!(!error.contains("SECRET"), "{error}");
    }
    assert_eq!(
        without_password("postgres://h:1/db?user=me@corp"),
        "postgres://h:1/db?user=me@corp"
    );
}

#[test]
fn endpoints_work_as_people_type_them() {
    let same = [
        ("http://host:1", "\u{feff} HTTP://Host:1/\r\n"),
        ("etcd://a:2379,b:2379", "etcd://a, etcd://b/"),
        ("etcds://u@[::1]:2379", "ETCDS://u@[::1]"),
        ("d1://abc/d-e", "D1://ABC/D-E/"),
        ("sqlite:/tmp/x.db", "sqlite:///tmp/x.db"),
        ("local", "Local "),
        #[cfg(feature = "postgres")]
        (
            "postgres://u@h/db?sslmode=require",
            "PostgreSQL://u@h/db/?sslmode=REQUIRE",
        ),
    ];
    for (plain, typed) in same {
        assert_eq!(
            format!("{:?}", Endpoint::parse(plain).unwrap()),
            format!("{:?}", Endpoint::parse(typed).unwrap())
        );
    }
}

#[test]
fn risky_endpoints_draw_a_warning() {
    let warnings = |endpoint, room| Endpoint::parse(endpoint).unwrap().warnings(room).concat();
    assert!(warnings("https://api.octostore.io", "backup").contains("new-room"));
    assert!(warnings("http://store.example", "backup").contains("cleartext"));
    assert!(warnings("etcd://user@store.example", "backup").contains("cleartext"));
    for quiet in [
        "https://store.example",
        "http://localhost:1",
        "http://[::1]",
        "http://127.9.9.9",
    ] {
        assert_eq!(warnings(quiet, "backup"), "");
    }
    assert_eq!(
        warnings("https://api.octostore.io", "twenty-characters-20"),
        ""
    );
}
