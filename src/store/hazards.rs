//! How a store tells of a risky set-up: it warns of it, or refuses it.

use crate::core::failure::Failure;
use std::cell::{Cell, RefCell};

/// For a set-up that can lose a lease or a pause in a way that no wait makes up for. `hazard` ends
/// with its cure.
pub fn refusal(hazard: &str) -> Failure {
    Failure::unusable(format!(
        "{hazard}; or take the risk with accept_loss=true in the endpoint"
    ))
}

/// What every user must be told, once.
#[derive(Default)]
pub struct Warnings {
    all: RefCell<Vec<String>>,
    taken: Cell<usize>,
}

impl Warnings {
    pub fn add(&self, warning: String) {
        let mut all = self.all.borrow_mut();
        if !all.contains(&warning) {
            all.push(warning);
        }
    }

    pub fn take(&self) -> Vec<String> {
        let all = self.all.borrow();
        all[self.taken.replace(all.len())..].to_vec()
    }
}
