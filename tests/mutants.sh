#!/usr/bin/env bash
# Removes each safety mechanism in turn, in a copy of the source, and sees its test fail.
set -euo pipefail
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR=$PWD/target/mutants
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
git ls-files -z | xargs -0 cp --parents --no-dereference -t "$copy"
cd "$copy"

survivors=0
mutate() {
    local mechanism=$1 test=$2 file=$3 edit=$4
    cp "$file" original
    sed -i "$edit" "$file"
    if cmp -s "$file" original; then
        echo "the edit for $mechanism no longer applies" >&2
        exit 2
    fi
    if [[ $(cargo test --locked "$test" 2>&1) == *"$test ... FAILED"* ]]; then
        echo "caught: $mechanism, by $test"
    else
        echo "SURVIVED: $mechanism, despite $test"
        survivors=$((survivors + 1))
    fi
    cp original "$file"
}

mutate "the tripwire" both_are_killed src/job/warden.rs 's/tripwire.arm_to_kill_own_group()/Ok(())/'
mutate "the doorbell" the_candidate_is_stopped_and_the_warden_killed src/job/warden.rs '/doorbell.arm_to_continue/d'
mutate "the SIGCONT timer" both_are_stopped src/sys/timers.rs 's/timer(Signal::SIGCONT)/timer(Signal::SIGWINCH)/'
mutate "the SIGKILL timer" the_warden_hangs src/sys/timers.rs 's/timer(Signal::SIGKILL)/timer(Signal::SIGWINCH)/'
mutate "the warden's sweep" a_job_that_forks_without_pause_is_swept src/job/warden.rs '/signal_descendants(&\[Signal::KILL/d'
mutate "the warden as subreaper" the_candidate_is_killed src/job/warden.rs '/set_child_subreaper/d'
mutate "the candidate as subreaper" the_warden_is_killed src/job/mod.rs '/set_child_subreaper/d'
mutate "SIGCONT after the stop signal" a_stopped_job_is_woken_to_clean_up src/job/warden.rs 's/\[self.stop_signal, Signal::CONT\]/[self.stop_signal]/'
mutate "the logging thread" a_full_or_closed_stderr_delays_neither_renewals_nor_the_kill src/report/log.rs 's/self.stderr.send(as_json/(|line: String| _ = stderr().write_all(line.as_bytes()))(as_json/'
mutate "the margin" the_promise_holds src/core/election/timing.rs 's|Duration::from_millis(250) + self.ttl / 100|Duration::ZERO|'
mutate "the second receipt check" the_promise_holds src/core/election/standby.rs 's/self.read_receipts(turn, Some(grant))/self.start(turn, grant)/'
((survivors == 0))
