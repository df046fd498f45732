//! D1, in a local workerd.

use crate::support::http;
use serde_json::Value;

pub fn d1_query(port: u16, sql: &str) -> Option<Value> {
    let (status, body) = http::call(
        port,
        "POST /client/v4/accounts/account/d1/database/database/query",
        &serde_json::json!({"sql": sql}),
    )?;
    (status == 200).then_some(body)
}
