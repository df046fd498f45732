#!/usr/bin/env bash
# Runs the example units under a systemd of their own, and prints each step that passes.
# usage, as root in a scratch folder: systemd.sh EMPTY_CGROUP FOLDER_OF_UNITS
set -euo pipefail

if (($$ != 1)); then
    mkdir units bin
    cp "$2"/* units
    cp "$(command -v lead-exec)" bin
    chown -R nobody . "$1"
    echo $$ >"$1/cgroup.procs"
    exec unshare -Cmpniuf --mount-proc --kill-child "$0"
fi

mount -t cgroup2 none /sys/fs/cgroup
mount -t tmpfs none /run
mount --bind bin /usr/local/bin
ip link set lo up
install -d -o nobody /run/systemd/system /run/user
for target in default basic shutdown timers sockets; do
    printf '[Unit]\nDefaultDependencies=no\n' >"units/$target.target"
done
# Two copies of the unit stand for two hosts.
cp units/worker.service units/a.service
cp units/worker.service units/b.service
cp units/worker.service units/c.service
mkdir units/c.service.d
printf '[Service]\nType=notify\nRestartSec=1\n' >units/c.service.d/notify.conf
mkdir units/cleanup.timer.d
printf '[Timer]\nOnCalendar=*:*:*\n' >units/cleanup.timer.d/now.conf
cat >bin/worker <<'JOB'
#!/bin/bash
note() { echo "$1" >>"$ROOM_DIR/notes"; }
trap 'note reload' HUP
trap 'note term; left=5' TERM
note start
for ((left = 9999; left > 0; left--)); do sleep 0.05; done
JOB
cat >bin/cleanup <<'JOB'
#!/bin/sh
echo cleanup >>"$ROOM_DIR/cleanups"
JOB
chmod 755 bin/*
for host in d e; do
    sed "s|/etc/shop|$PWD|; s|cron --room|cron --id $host --room|" units/shop-cron.service >units/$host.service
done
cat >./crontab <<'JOBS'
* * * * * * * echo $LEASE_CANDIDATE >>"$ROOM_DIR/ticks"
* * * * * * * cd "$ROOM_DIR"; touch began; until [ -e release ]; do sleep 0.1; done; echo $LEASE_CANDIDATE >>ended
JOBS

export XDG_RUNTIME_DIR=/run/user SYSTEMD_UNIT_PATH=$PWD/units LEAD_EXEC_ENDPOINT=sqlite:$PWD/leases.db
export SYSTEMD_GENERATOR_PATH=/missing SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/missing
as_nobody() { setpriv --reuid nobody --regid nogroup --clear-groups "$@"; }
control() { as_nobody systemctl --user "$@"; }
shows() { [[ $(control show --value -p "$2" "$1") == "$3"* ]]; }
noted() { [[ $(xargs <notes) == "$1" ]]; }
await() {
    for _ in {1..400}; do
        "$@" 2>/dev/null && return
        sleep 0.1
    done
    echo "never: $*; notes: $(xargs <notes)" >&2
    exit 1
}
as_nobody /lib/systemd/systemd --user >&2 &

await control start a
await shows a StatusText leader
await noted start
echo "a leads"

control start b
await shows b StatusText standby
shows b ActiveState active
echo "b is active, and stands by"

standby=$(control show --value -p MainPID b)
control reload a b
await noted "start reload"
shows b MainPID "$standby"
echo "a reload reaches only the job"

control stop a
await noted "start reload term start"
shows a Result success
echo "a stop sends one TERM, and b takes over"

control start a
await shows a StatusText standby
control kill --signal KILL --kill-who main b
await shows a StatusText leader
echo "a takes over from a killed b"

control stop b
# This returns only once the unit has reported ready.
control start c
shows c Type notify
shows c ActiveState active
await shows c StatusText standby
echo "with Type=notify, c is ready as a standby"

control stop a
await shows c StatusText leader
control kill --signal KILL --kill-who main c
await shows c NRestarts 1
await shows c ActiveState active
await shows c StatusText leader
echo "c is restarted after a kill, and leads again"

control stop c
: >notes
control start c
await noted start
control stop c
noted "start term"
shows c Result success
echo "a stop of c lets its job drain"

control start cleanup.timer
await test -s cleanups
echo "the timer runs its job"

control stop cleanup.timer
control start d
await test -e began
control start e
await shows e StatusText standby
control reload d e
echo "d fires the crontab, and e is ready as a standby"

control stop --no-block d
await grep -q e ticks
shows d ActiveState deactivating
touch release
await shows d ActiveState inactive
shows d Result success
[[ $(head -n 1 ended) == d ]]
echo "a stop of d hands over at once, and lets its job end"

echo '@reboot true' >>./crontab
control reload e 2>/dev/null && exit 1
shows e ActiveState active
echo "a broken crontab fails the reload, and e goes on"
