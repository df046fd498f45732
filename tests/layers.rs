//! The shape that `docs/architecture.md` draws.

use std::fs;
use std::path::{Path, PathBuf};

/// A folder may import only from the rows below its own, so no two can form a circle.
const LAYERS: [&[&str]; 6] = [
    &["cli"],
    &["run"],
    &["job", "store", "report"],
    &["net"],
    &["sys"],
    &["core"],
];

/// What would make the core depend on more than its arguments.
const IMPURE: [&str; 12] = [
    "tokio",
    "libc",
    "nix::",
    "rustix",
    "std::fs",
    "std::env",
    "std::io",
    "std::net",
    "std::process",
    "std::thread",
    "::now()",
    "::system()",
];
const LINUX: [&str; 5] = ["nix::", "libc::", "rustix::", "unsafe ", "\"/proc/"];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                sources(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

/// What is wrong with one line of code, in a file that is `depth` modules below `folder`.
fn fault(folder: &str, depth: usize, line: &str) -> Option<String> {
    let code = line.trim_start();
    if code.starts_with("//") {
        return None;
    }
    let row = |name: &str| LAYERS.iter().position(|row| row.contains(&name));
    let own_row = row(folder).unwrap_or_else(|| panic!("src/{folder} is in no layer"));
    for path in code.split("crate::").skip(1) {
        let target = path.split(|c: char| !c.is_alphanumeric()).next().unwrap();
        if target != folder && row(target).is_none_or(|row| row <= own_row) {
            return Some(format!("imports crate::{target}"));
        }
    }
    // A file's own `mod tests` is indented, and one module deeper.
    let depth = depth + usize::from(line.starts_with(' '));
    if code.contains(&"super::".repeat(depth + 1)) {
        return Some("leaves its folder through super".to_owned());
    }
    let has_word = |word: &&&str| {
        code.match_indices(**word)
            .any(|(at, _)| word.starts_with(':') || !code[..at].ends_with(char::is_alphanumeric))
    };
    let impure = IMPURE.iter().filter(|_| folder == "core");
    let linux = LINUX.iter().filter(|_| folder != "sys");
    impure
        .chain(linux)
        .find(has_word)
        .map(|word| format!("uses {word}"))
}

#[test]
fn no_import_runs_upward_the_core_is_pure_and_linux_stays_in_sys() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut faults = vec![];
    for path in sources(&root) {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
        let Some((folder, rest)) = name.split_once('/') else {
            continue;
        };
        let depth = rest.split('/').filter(|part| *part != "mod.rs").count();
        for line in fs::read_to_string(&path).unwrap().lines() {
            faults.extend(fault(folder, depth, line).map(|fault| format!("src/{name} {fault}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn each_kind_of_fault_is_seen() {
    for (folder, line) in [
        ("core", "use crate::sys::clock;"),
        ("core", "    let now = SystemTime::now();"),
        ("store", "use crate::report::Reporter;"),
        ("store", "use super::super::cli;"),
        ("sys", "use crate::{cli, core};"),
        ("job", "    nix::unistd::getpid()"),
    ] {
        assert!(fault(folder, 1, line).is_some(), "{line}");
    }
    assert_eq!(
        fault("cli", 1, "use std::os::unix::fs::PermissionsExt;"),
        None
    );
}
