//! Job control, under an interactive bash on a real pseudo-terminal.

use crate::support::harness::*;
use nix::fcntl::OFlag;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::Child;

/// Counts each Ctrl-C, and ends when the file `end` exists.
const COUNTER: &str =
    "trap 'echo INT >>ints' INT; touch ready; until [ -e end ]; do sleep 0.05; done";

struct Session {
    master: Option<nix::pty::PtyMaster>,
    shell: Child,
    screen: String,
    /// `expect` looks only at what came after its last match.
    seen: usize,
}

impl Session {
    fn new(room: &Room) -> Self {
        let master = nix::pty::posix_openpt(
            OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK,
        )
        .unwrap();
        nix::pty::unlockpt(&master).unwrap();
        let name = nix::pty::ptsname_r(&master).unwrap();
        let slave = || {
            File::options()
                .read(true)
                .write(true)
                .custom_flags(libc::O_NOCTTY)
                .open(&name)
                .unwrap()
        };
        let mut command = room.program("bash");
        command
            .args(["--norc", "--noediting", "-i"])
            .envs([("PS1", "PROMPT> "), ("TERM", "xterm")]);
        let take_terminal = || {
            nix::unistd::setsid()?;
            unsafe { libc::ioctl(0, libc::TIOCSCTTY, 0) };
            Ok(())
        };
        let shell = unsafe { command.pre_exec(take_terminal) }
            .stdin(slave())
            .stdout(slave())
            .stderr(slave())
            .spawn()
            .unwrap();
        let mut session = Self {
            master: Some(master),
            shell,
            screen: String::new(),
            seen: 0,
        };
        session
            .expect("PROMPT> ")
            .type_in("stty -echo\n")
            .expect("PROMPT> ");
        session
    }

    fn type_in(&mut self, keys: &str) -> &mut Self {
        self.master
            .as_mut()
            .unwrap()
            .write_all(keys.as_bytes())
            .unwrap();
        self
    }

    #[track_caller]
    fn expect(&mut self, text: &str) -> &mut Self {
        self.seen += text.len()
            + wait_for(&format!("the screen shows '{text}'"), || {
                let mut bytes = [0; 4096];
                let length = self.master.as_mut().unwrap().read(&mut bytes).unwrap_or(0);
                self.screen
                    .push_str(&String::from_utf8_lossy(&bytes[..length]));
                self.screen[self.seen..].find(text)
            });
        self
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        eprintln!("the screen: {:?}", self.screen);
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

#[test]
fn the_job_can_read_the_terminal() {
    let room = Room::local();
    room.write(
        "ask",
        "echo asking >&2; read -r answer </dev/tty; echo \"got $answer\"",
    );
    room.write(
        "script",
        "lead-exec -- sh ask && read -r more && echo \"script got $more\"",
    );
    let mut session = Session::new(&room);
    for line in [
        "lead-exec -- sh ask",
        "lead-exec -- sh ask | cat",
        "echo $(lead-exec -- sh ask)",
    ] {
        session
            .type_in(&format!("{line}\n"))
            .expect("asking")
            .type_in("this\n")
            .expect("got this")
            .expect("PROMPT> ");
    }
    session
        .type_in("sh script\n")
        .expect("asking")
        .type_in("this\n")
        .expect("got this")
        .type_in("that\n")
        .expect("script got that");
}

#[test]
fn ctrl_c_arrives_once() {
    for line in [
        "lead-exec -- sh count",
        "lead-exec -- sh count | cat",
        "bash -c 'lead-exec -- sh count; :'",
        "lead-exec -- lead-exec fence f -- sh count | cat",
    ] {
        let room = Room::local();
        room.write("count", COUNTER);
        let mut session = Session::new(&room);
        session.type_in(&format!("{line}\n"));
        room.await_file("ready");
        session.type_in("\x03");
        room.await_file("ints");
        room.write("end", "");
        session.expect("PROMPT> ");
        assert_eq!(room.read("ints"), "INT\n", "{line}");
    }
}

#[test]
fn ctrl_c_ends_the_script_around_it() {
    let room = Room::local();
    let mut session = Session::new(&room);
    for job in [
        "echo ready; exec sleep 100",
        "stty -echo; echo ready; exec sleep 100",
    ] {
        room.write(
            "script",
            &format!("lead-exec --once-per 1h -- sh -c '{job}'\ntouch went-on"),
        );
        session
            .type_in("bash script\n")
            .expect("ready")
            .type_in("\x03")
            .expect("PROMPT> ")
            .type_in("echo status $?\n")
            .expect("status 130");
        assert!(!room.path("went-on").exists());
    }
}

#[test]
fn ctrl_z_returns_the_prompt_and_fg_continues() {
    let room = Room::local();
    let mut session = Session::new(&room);
    room.write("ask", "echo asking; read -r answer; echo \"got $answer\"");
    for line in [
        "lead-exec --ttl 1m -- sh ask",
        "lead-exec --ttl 1m -- sh ask | cat",
        "sh -c 'lead-exec --ttl 1m -- sh ask; :'",
    ] {
        session.type_in(&format!("{line}\n")).expect("asking");
        // Asleep in its read, so it has the terminal by now.
        until("the job reads", || {
            room.processes("LEASE_TERM=")
                .iter()
                .any(|job| process_field(*job, "State").starts_with('S'))
        });
        session.type_in("\x1a").expect("Stopped").expect("PROMPT> ");
        session
            .type_in("fg\n")
            .expect("sh ask")
            .type_in("more\n")
            .expect("got more")
            .expect("PROMPT> ");
    }
}

#[test]
fn the_deadline_holds_after_ctrl_z() {
    let room = Room::local();
    let mut session = Session::new(&room);
    session
        .type_in("lead-exec --id a -- sh -c 'setsid -f sleep 100; echo ready; exec sleep 100'\n")
        .expect("ready");
    session.type_in("\x1a").expect("Stopped").expect("PROMPT> ");
    let _successor = room.lead(&mut room.job("b", "", "work"));
    assert_eq!(room.job_processes("a"), []);
    session
        .type_in("fg; echo status $?\n")
        .expect("lost the lease")
        .expect("status 122");
}

#[test]
fn the_shell_keeps_its_terminal_when_a_background_job_ends() {
    let room = Room::local();
    room.write("script", "lead-exec -- sh -c 'stty -echo </dev/tty; touch ready; until [ -e end ]; do sleep 0.05; done' &\nuntil [ -e ready ]; do sleep 0.05; done");
    let mut session = Session::new(&room);
    session.type_in("sh script\n").expect("PROMPT> ");
    room.write("end", "");
    until("only the shell is left", || room.processes("").len() == 1);
    session
        .type_in("echo one\n")
        .expect("one")
        .type_in("echo two\n")
        .expect("two");
}

#[test]
fn a_job_that_can_never_get_the_terminal_does_not_hold_the_lease() {
    let room = Room::local();
    let mut session = Session::new(&room);
    session
        .type_in("(lead-exec -- sh -c 'touch ready; until [ -e go ]; do sleep 0.05; done; head -1 /dev/tty' &)\n")
        .expect("PROMPT> ");
    room.await_file("ready");
    room.write("go", "");
    room.run("-- true").exits(0);
}

#[test]
fn a_waiter_shows_one_live_line_and_ends_with_its_terminal() {
    let room = Room::local();
    let _leader = room.leader("--ttl 1h", "work");
    let mut session = Session::new(&room);
    session.type_in("lead-exec --state-file state -- true\n");
    let start = session.seen;
    session
        .expect("\r\x1b[Klead-exec: waiting ")
        .expect("s: a leads")
        .expect("\r\x1b[Klead-exec: waiting ")
        .expect("s: a leads");
    assert!(!session.screen[start..].contains('\n'));
    session.master.take();
    until("the waiter has ended", || {
        room.read("state").contains("stopped")
    });
}
