//! Today's binary beside the released one, on every store, and with no more rights than the
//! release documents.

#[macro_use]
mod support;

/// Makes a module of tests for each of these stores, from functions that take its `Kind`.
macro_rules! on_stores {
    ($stores:tt: $($test:ident),* $(,)?) => {
        on_stores!(@ $stores [$($test)*]);
    };
    (@ [$($kind:ident),*] $tests:tt) => {
        $(on_stores!(@ $kind $tests);)*
    };
    (@ Local $tests:tt) => { on_stores!(@ local Local $tests); };
    (@ OctoStore $tests:tt) => { on_stores!(@ octostore OctoStore $tests); };
    (@ Etcd $tests:tt) => { on_stores!(@ etcd Etcd $tests); };
    (@ Kubernetes $tests:tt) => { on_stores!(@ kubernetes Kubernetes $tests); };
    (@ D1 $tests:tt) => { on_stores!(@ d1 D1 $tests); };
    (@ Postgres $tests:tt) => {
        #[cfg(feature = "postgres")]
        on_stores!(@ postgres Postgres $tests);
    };
    (@ MySql $tests:tt) => {
        #[cfg(feature = "mysql")]
        on_stores!(@ mysql MySql $tests);
    };
    (@ Redis $tests:tt) => {
        #[cfg(feature = "redis")]
        on_stores!(@ redis Redis $tests);
    };
    (@ S3 $tests:tt) => {
        #[cfg(feature = "s3")]
        on_stores!(@ s3 S3 $tests);
    };
    (@ $module:ident $kind:ident [$($test:ident)*]) => {
        mod $module {
            $(
                #[test]
                #[ignore = "needs tests/with-servers.sh"]
                fn $test() {
                    super::$test(super::Kind::$kind)
                }
            )*
        }
    };
}

mod release {
    mod build;
    mod crontab;
    mod elections;
    mod files;
    mod fleet;
    mod rights;
    mod rounds;
    mod steering;
}
