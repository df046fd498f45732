//! Tests of the library's parts.

#[macro_use]
mod support;

mod internal {
    mod conformance;
    mod formats;
    mod manual;
    mod properties;
    mod replies;
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(future)
}
