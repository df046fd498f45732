//! What a test's processes said, shown if it fails. The cause is often in one that has ended.

use nix::unistd::Pid;
use std::cell::RefCell;
use std::collections::VecDeque;

const MOST_PROCESSES: usize = 20;

thread_local! {
    static SAID: RefCell<VecDeque<(Pid, String)>> = RefCell::default();
}

pub fn keep(pid: Pid, stderr: String) {
    if stderr.is_empty() {
        return;
    }
    SAID.with_borrow_mut(|said| {
        if said.len() == MOST_PROCESSES {
            said.pop_front();
        }
        said.push_back((pid, stderr));
    });
    show_on_failure();
}

pub fn show_on_failure() {
    if !std::thread::panicking() {
        return;
    }
    for (pid, stderr) in SAID.take() {
        eprintln!("process {pid} said: {stderr}");
    }
}
