//! Endpoints, whatever is typed.

use super::{for_all, noise};
use lead_exec::store::endpoint::Endpoint;
use lead_exec::store::redaction::{has_password, without_password};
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
                format!("{scheme}host/db?Pwd={secret}"),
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
fn only_what_is_known_to_be_harmless_is_shown() {
    for (text, harmless) in [
        ("host=h password=SECRET user=u", "host=h user=u"),
        (r"password = 'a \' SECRET' host = 'a b'", "host = 'a b'"),
        (r"host=h sslpassword=a\ SECRET", "host=h"),
        ("host=h password=a://b@SECRET bad", "..."),
        ("host=h password='SECRET", "..."),
        ("host=h options='-c x=y'", "host=h options='-c x=y'"),
        ("host=h user= password=SECRET", "host=h user=..."),
        ("dbname=postgres://u:SECRET@h/db", "dbname=..."),
        ("--endpoint=password=SECRET host=h", "--endpoint=host=h"),
        ("Host=h;Password=SECRET", "Host=..."),
        ("Server=h;Uid=app;Pwd=SECRET", "..."),
        ("Data Source=h;Pwd=SECRET", "..."),
        ("jdbc:sqlserver://h;pwd=SECRET", "jdbc:sqlserver://..."),
        ("URL=postgres://u:SECRET@h/db", "..."),
        ("u:SECRET@tcp(h:1)/db", "tcp(h:1)/db"),
        ("postgres://u:a?b=SECRET@h/db", "postgres://u@h/db"),
        ("postgres://h/db&pwd=SECRET", "postgres://h/..."),
        ("postgres://h?ssl=true&pw=a@SECRET", "postgres://h?ssl=true"),
        ("postgres://h?ssl=true;pw=SECRET", "postgres://h?ssl=..."),
        ("postgres://h/d?scram_client_key=SECRET", "postgres://h/d"),
        ("mysql://h/d?user=u&passwd=SECRET", "mysql://h/d?user=u"),
        ("jdbc:mysql://h/d?Ab=c&pwd=@SECRET", "jdbc:mysql://h/d"),
        ("redis://:SECRET@h", "redis://h"),
        ("redis://SECRET@h", "redis://h"),
        ("-erediss://SECRET@h", "-erediss://h"),
        ("redis://u:SECRET@h", "redis://u:@h"),
        ("redis://h?sentinel_password=SECRET", "redis://h"),
        ("https://SECRET@h/?token=SECRET", "https://h/"),
        ("s3://KEY:SEC/RET@b/env=prod", "s3://b/env=prod"),
        ("s3://b?endpoint=http://u:SECRET@h", "s3://b?endpoint=..."),
        ("--once-per=*/5 * * * *", "--once-per=*/5 * * * *"),
        ("[ $ROLE = primary ]", "[ $ROLE = primary ]"),
    ] {
        assert_eq!(without_password(text), harmless);
        if let Err(error) = Endpoint::parse(text) {
            assert!(!format!("{error:#}").contains("SECRET"), "{error:#}");
        }
    }
}

#[test]
fn what_a_job_is_given_names_the_same_election() {
    for text in [
        "sqlite:/tmp/a:b@c?d=e",
        "etcds://u@[::1]:2379,b",
        "etcd://a:1, etcd://b:2/",
        "https://h:1/base",
        #[cfg(feature = "postgres")]
        "postgres://u%3Dv:@h/db?sslrootcert=/etc/env%3Dprod/ca.pem&options=endpoint%3Dep-1",
        #[cfg(feature = "s3")]
        "s3://b/a b%3Dc",
        #[cfg(feature = "postgres")]
        "postgres://u@%2Frun,h:1/db?lease_schema=x&options=-c%20search_path%3Dy&pool=5",
        #[cfg(feature = "postgres")]
        "postgres://me@corp@h/db?schema=public&sslcert=ca.pem&sslaccept=strict",
        #[cfg(feature = "postgres")]
        "host=h  dbname='my db' user=u client_encoding=utf8",
        #[cfg(feature = "mysql")]
        "mysql://tcp(h:1)/db?user=u&charset=utf8&socketPath=/run/my.sock&useSSL=true",
        #[cfg(feature = "redis")]
        "rediss+sentinel://u:@a,b/main/2?max_ttl=9&replicas=2&sentinel_user=s&ssl_ca_certs=c",
        #[cfg(feature = "s3")]
        "s3://b/env=prod/12:00/me@corp?endpoint=http://h:1&region=r&profile=p",
        #[cfg(feature = "s3")]
        "s3://b?sse=aws:kms:dsse&sse_kms_key_id=arn:aws:kms:r:1:alias/k",
        #[cfg(feature = "redis")]
        "rediss://h?ssl_cert_reqs=none&virtual_host=3&family=0",
    ] {
        let parsed = |text: &str| format!("{:?}", Endpoint::parse(text).unwrap());
        assert_eq!(parsed(&without_password(text)), parsed(text));
    }
}

#[test]
fn a_setting_that_has_run_into_another_part_is_refused() {
    for text in [
        "postgres://u@h/db&password=SECRET",
        "postgres://u@h/db;password=SECRET",
        "postgres://h;password=SECRET/db",
        "postgres://u;password=SECRET@h/db",
        "postgres://h/db?user=app;password=SECRET",
        "postgres://h/db?service=app;password=SECRET",
        "host=h user= password=SECRET",
        "host=/run;Username=u;Password=SECRET",
        "dbname=postgres://u:SECRET@h/db",
        "mysql://u@h/db?socket=/run/my.sock;pwd=SECRET",
        "redis+unix:///run/redis.sock&password=SECRET",
        "s3://b/a b=SECRET",
    ] {
        let error = format!("{:#}", Endpoint::parse(text).unwrap_err());
        assert!(
            error.contains("%3D") && !error.contains("SECRET"),
            "{error}"
        );
    }
}

#[test]
fn an_unknown_parameter_is_named_unless_it_follows_a_password() {
    let cases: &[(&str, &str)] = &[
        #[cfg(feature = "postgres")]
        ("postgres://h/db?", "&"),
        #[cfg(feature = "postgres")]
        ("host=h ", " "),
        #[cfg(feature = "mysql")]
        ("mysql://u@h/db?", "&"),
        #[cfg(feature = "redis")]
        ("redis://h?", "&"),
    ];
    let error = |text: String| format!("{:#}", Endpoint::parse(&text).unwrap_err());
    for (start, separator) in cases {
        let before = error(format!("{start}sslsecret=1{separator}password=ab"));
        assert!(before.contains("'sslsecret' is not known"), "{before}");
        let after = error(format!("{start}password=ab{separator}sslsecret=1"));
        assert!(
            after.contains("%26") && !after.contains("secret"),
            "{after}"
        );
    }
}

#[test]
fn a_parameter_that_is_left_out_is_not_taken_for_a_password() {
    for text in [
        "mysql://u@h/db?charset=utf8",
        "redis://u:@h",
        "s3://b/me@corp",
        "host=h user=me@corp",
    ] {
        assert!(!has_password(text), "{text}");
    }
    for text in [
        "mysql://u:p@h/db",
        "mysql://u@h/db?Pwd=p",
        "redis://p@h",
        "redis://h?sentinel_password=p",
        "host=h password=p",
    ] {
        assert!(has_password(text), "{text}");
    }
}

#[test]
fn a_second_question_mark_may_hide_no_parameter_of_ours() {
    for text in [
        "postgres://h/db?schema=public?lease_schema=x",
        "mysql://u@h/db?charset=utf8?ssl-mode=REQUIRED",
        "s3://b/p?profile=a?region=b",
    ] {
        let error = format!("{:#}", Endpoint::parse(text).unwrap_err());
        assert!(error.contains("a second ?"), "{error}");
    }
    #[cfg(feature = "postgres")]
    Endpoint::parse("postgres://h/db?password=who?me=1").unwrap();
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
