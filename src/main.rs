//! The `lead-exec` command. All of its work is done in the library.

fn main() {
    lead_exec::cli::main()
}
