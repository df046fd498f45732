#!/usr/bin/env bash
# Removes each safety mechanism in turn, in a copy of the source, and sees its test fail.
#
#   tests/mutants.sh [WORD]   the mechanisms whose names hold WORD, or all; it needs root
#   tests/mutants.sh --check  builds nothing, and checks that each edit still changes its file
set -euo pipefail
cd "$(dirname "$0")/.."
only=${1:-}

# Mutants are built apart from the real binary, but start from its dependencies if those are built.
export CARGO_TARGET_DIR=$PWD/target/mutants
if [[ $only != --check && ! -d $CARGO_TARGET_DIR && -d target/debug/deps ]]; then
    mkdir -p "$CARGO_TARGET_DIR/debug"
    cp -a --reflink=auto target/debug/{.fingerprint,build,deps} "$CARGO_TARGET_DIR/debug"
fi

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
git ls-files -z | xargs -0 cp --parents --no-dereference -t "$copy"
cd "$copy"

fail() {
    echo "$0: $1" >&2
    exit 2
}

survivors=0
# Builds and runs only the test program that $target names.
run_test() {
    local mechanism=$1 test=$2 output
    cargo test --quiet --locked --no-run "$target" 2>build.log || {
        cat build.log >&2
        fail "the mutant for $mechanism does not build"
    }
    output=$(cargo test --locked "$target" "$test" -- --include-ignored 2>&1) || true
    if [[ $output == *"$test ... FAILED"* ]]; then
        echo "caught: $mechanism, by $test"
    else
        echo "SURVIVED: $mechanism, despite $test"
        survivors=$((survivors + 1))
    fi
}

mutate() {
    local mechanism=$1 test=$2 file=$3 edit=$4
    [[ $only == --check || $mechanism == *"$only"* ]] || return 0
    grep -rq --include='*.rs' "fn .*${test##*::}(" src tests || fail "there is no test $test"
    cp "$file" original
    sed -i "$edit" "$file"
    if cmp -s "$file" original; then
        fail "the edit for $mechanism no longer applies"
    fi
    [[ $only == --check ]] || run_test "$mechanism" "$test"
    cp original "$file"
}

target=--test=cli
mutate "the main group's tripwire" containment::both_are_killed src/sys/spawn.rs \
    '/tripwire.arm_to_kill/d'
mutate "the other groups' tripwires" every_group_dies_when_both_are_killed src/sys/tripwire.rs \
    's/self.arm(-group.0, Signal::KILL)/self.arm(-group.0, if group == Group::ours() { Signal::KILL } else { Signal::WINCH })/'
mutate "sparing a stranger's group" a_strangers_group_is_spared_when_the_job_joins_it src/job/tripwires.rs \
    's/founder == member.pid || /true || /'
mutate "freeing tripwires" the_tripwires_of_groups_that_are_gone_are_freed src/job/tripwires.rs '/armed.retain/d'
mutate "the reserve of descriptors" more_groups_than_descriptors_are_still_stopped src/job/tripwires.rs \
    's/highest_descriptor() + RESERVE < limit/highest_descriptor() < limit/'
mutate "the caller's limit on descriptors" the_next_job_gets_the_callers_limit_and_priority src/sys/inherited.rs \
    '/restore_limit/d'
mutate "the caller's priority" the_next_job_gets_the_callers_limit_and_priority src/sys/inherited.rs '/restore_priority/d'
mutate "the warden's command line" the_wardens_command_line_names_neither_us_nor_the_job src/sys/fork.rs '/retitle/d'
mutate "the job's OOM score" under_a_lowered_limit_the_oom_killer_takes_the_job_and_not_us_as_root src/sys/spawn.rs '/oom::set_for_program/d'
mutate "waking the candidate" the_candidate_is_stopped_and_the_warden_killed src/job/warden/supervisor.rs '/candidate_waker.arm_to_continue/d'
mutate "the SIGCONT timer" containment::both_are_stopped src/sys/timers.rs 's/timer(Signal::SIGCONT)/timer(Signal::SIGWINCH)/'
mutate "the SIGKILL timer" containment::the_warden_hangs src/sys/timers.rs 's/timer(Signal::SIGKILL)/timer(Signal::SIGWINCH)/'
mutate "the warden's sweep" containment::the_candidate_is_killed src/job/tree_scan.rs '/tree::kill_descendants/d'
mutate "the warden as subreaper" containment::the_candidate_is_killed src/job/warden/supervisor.rs '/adopt_orphans/d'
mutate "the candidate as subreaper" containment::the_warden_is_killed src/job/reaper.rs '/adopt_orphans/d'
mutate "SIGCONT after the stop signal" a_stopped_job_is_woken_to_clean_up src/job/warden/supervisor.rs \
    's/stop_signal, Signal::CONT\]/stop_signal]/'
mutate "SIGCONT after an operator's TERM" term_reaches_a_job_that_is_stopped src/job/warden/supervisor.rs \
    '/self.signal_group(Signal::CONT)/d'
mutate "the drain" a_worker_drains_after_term_has_ended_its_shell src/core/warden/mod.rs \
    's/if has_time && self.stop_requests == StopRequests::Once/if false/'
mutate "--on-stop by the candidate" it_runs_when_the_warden_is_killed src/job/stand_in.rs 's/children.on_stop.begin()/None/'
mutate "--on-stop only once" it_goes_on_if_the_warden_dies_meanwhile src/job/handle.rs '/on_stop.follow/d'
mutate "waiting for --on-stop" the_resign_waits_for_it src/job/warden/supervisor.rs '/self.await_on_stop/d'
mutate "waiting for what --on-stop leaves" what_it_does_in_the_background_is_waited_for src/job/on_stop.rs \
    's/awaits_leftovers: true/awaits_leftovers: false/'
mutate "a second try of --on-stop" at_the_process_limit_on_stop_waits_for_the_job_to_make_room_as_root src/job/on_stop.rs \
    's/&& !self.is_last_try/\&\& false/'
mutate "the logging thread" a_full_or_closed_stderr_delays_neither_renewals_nor_the_kill src/report/outbox.rs \
    's/let _ = self.queue.try_send(Message::Text(text));/return (self.unstarted.as_mut().unwrap().1)(\&text);/'

mutate "a run's look at its retirement" a_run_that_stands_by_does_not_start_a_job_that_has_been_retired \
    src/core/election/pre_start.rs 's/objection_to(&fired_by.crontab)/&.filter(|_| false)/'

target=--lib
mutate "the head start" only_a_costly_tree_is_killed_early src/core/warden/mod.rs '/head_start.learn/d'

target=--test=simulation
mutate "the margin" the_promise_holds src/core/timing.rs 's|Duration::from_millis(250) + self.ttl / 100|Duration::ZERO|'
mutate "the wait after a lease has gone back" the_promise_holds src/core/sightings.rs 's/if has_gone_back {/if false {/'
mutate "the wait in a new epoch" the_promise_holds src/core/sightings.rs '/self.rollback.on_epoch/d'
mutate "the second receipt check" the_promise_holds src/core/election/pre_start.rs 's/map(Rounds::round)/&.filter(|_| false)/'
((survivors == 0))
