//! Has the linker put the functions that a plain run uses side by side.
//!
//! The kernel maps a program in pieces of 64 KiB or more, so scattered functions cost memory and
//! page faults. This is only a hint: with a stale list, or a linker that will not take it, the
//! program is the same, but slower to start.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const LIST: &str = "packaging/layout/hot-functions.txt";
/// For a linker that is chosen where our trial cannot see it, as by `mold -run`.
const OPT_OUT: &str = "LEAD_EXEC_PLAIN_LINK";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={LIST}");
    println!("cargo::rerun-if-env-changed={OPT_OUT}");
    if variable("PROFILE") != "release" || !variable(OPT_OUT).is_empty() {
        return Ok(());
    }
    let folder = PathBuf::from(variable("OUT_DIR"));
    let script = folder.join("layout.ld");
    fs::write(&script, linker_script(&fs::read_to_string(LIST)?))?;
    let argument = format!("-T{}", script.display());
    if links_with(&argument, &folder)? {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// The list has a pattern on each line, and a blank line between groups that stay together.
fn linker_script(list: &str) -> String {
    let mut script = "SECTIONS { .text.hot : {\n".to_owned();
    for group in list.split("\n\n") {
        let patterns = group.lines().filter(|line| !line.starts_with('#'));
        let sections: String = patterns
            .map(|pattern| format!(" .text.{pattern} .text.unlikely.{pattern}\n"))
            .collect();
        if !sections.is_empty() {
            script += &format!("*({sections})\n");
        }
    }
    script + "} } INSERT BEFORE .text;\n"
}

/// Tries it on an empty program. lld and GNU ld take the script; gold and mold do not.
fn links_with(argument: &str, folder: &Path) -> io::Result<bool> {
    let source = folder.join("trial.rs");
    fs::write(&source, "fn main() {}")?;
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    let linker = env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}"));
    let trial = Command::new(variable("RUSTC"))
        .args(["--target", &variable("TARGET")])
        .args(linker)
        .args(flags.split('\u{1f}').filter(|flag| !flag.is_empty()))
        .arg(format!("-Clink-arg={argument}"))
        .arg("--out-dir")
        .args([folder, &source])
        .output()?;
    Ok(trial.status.success())
}
