//! Tests of the library's parts.

#[macro_use]
mod support;

mod internal {
    mod conformance;
    mod formats;
    mod manual;
    mod properties;
    mod replies;
    mod sightings;
}
