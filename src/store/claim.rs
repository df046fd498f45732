//! The secret of a bid, on stores where the candidate chooses it.

use super::names::random_token;
use std::cell::RefCell;

/// The secret by which a retry recognises its own win.
///
/// After a resign the next bid gets a new one, or a resign that was delayed on its way could
/// release the next lease.
#[derive(Default)]
pub struct Claim(RefCell<ClaimState>);

#[derive(Default)]
struct ClaimState {
    token: Option<String>,
    spent: bool,
}

impl Claim {
    pub fn for_bid(&self) -> String {
        let mut state = self.0.borrow_mut();
        if std::mem::take(&mut state.spent) {
            state.token = None;
        }
        state.token.get_or_insert_with(random_token).clone()
    }

    /// `None` if we have no bid that could have won.
    pub fn token(&self) -> Option<String> {
        let state = self.0.borrow();
        state.token.clone().filter(|_| !state.spent)
    }

    pub fn for_resigning(&self) -> Option<String> {
        let mut state = self.0.borrow_mut();
        state.spent = true;
        state.token.clone()
    }
}
