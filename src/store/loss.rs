//! Set-ups that can lose a lease or a pause in a way that no wait makes up for, and `accept_loss`.

use crate::core::failure::Failure;
use anyhow::{Result, bail};

/// The value of an endpoint's `accept_loss`.
pub fn accepts_loss(text: &str) -> Result<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => bail!("accept_loss must be true or false"),
    }
}

/// `hazard` ends with its cure.
pub fn refusal(hazard: &str) -> Failure {
    Failure::unusable(format!(
        "{hazard}; or take the risk with accept_loss=true in the endpoint"
    ))
}
