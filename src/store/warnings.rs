//! What every user must be told, once.

use std::cell::{Cell, RefCell};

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
