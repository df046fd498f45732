#!/usr/bin/env bash
# Draws failover.svg and list.svg from the real output of today's binary, on the embedded store.
set -euo pipefail
cd "$(dirname "$0")"
docs=$PWD
cargo build --quiet
scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill; wait; rm -rf "$scratch"' EXIT
export PATH=$docs/../target/debug:$PATH LEAD_EXEC_ENDPOINT=sqlite:$scratch/leases.db TZ=UTC TERM=xterm
cc -shared -fPIC -o "$scratch/wall-clock.so" ../tests/support/wall-clock.c
cd "$scratch"

# Turns lines that may begin with a colour code into the picture of a terminal.
draw() {
    tr -d '\r' | sed 's/&/\&amp;/g; s/</\&lt;/g; s/>/\&gt;/g' | awk '
        {
            colour = /^\033\[31m/ ? "#ff7b72" : /^\033\[33m/ ? "#e3b341" : /^\033\[1m/ ? "#79c0ff" : "#e6edf3"
            gsub(/\033\[[0-9]*m/, "")
            if (length($0) > columns) columns = length($0)
            text = text sprintf("<text x=\"12\" y=\"%d\" fill=\"%s\" xml:space=\"preserve\">%s</text>\n", NR * 18 + 6, colour, $0)
        }
        END {
            printf "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\"", columns * 7.9 + 24, NR * 18 + 18
            print " font-family=\"monospace\" font-size=\"13\">"
            print "<rect width=\"100%\" height=\"100%\" rx=\"6\" fill=\"#0d1117\"/>"
            print text "</svg>"
        }' >"$docs/$1"
}

# The job is for sh to expand.
# shellcheck disable=SC2016
echo 'for step in 1 2 3 4; do echo "$(date +%T) step $step of 4 on $LEASE_CANDIDATE"; sleep 1; done' >job
soon=$(date -d '3 seconds' '+%S %M %H')
printf '%s\n' '# lead-exec: --room backup' "$soon * * * * sh job" >./crontab
await() { until grep -q "$1" screen; do sleep 0.1; done; }
printf '\033[1m%s\n' '$ lead-exec cron --room shop --ttl 5 crontab      # on web-1 and on web-2' >screen
lead-exec cron --room shop --ttl 5 --id web-1 crontab >>screen 2>&1 &
leader=$!
await "firing the jobs"
# Its first line, that it waits, is too long for the picture.
lead-exec cron --room shop --ttl 5 --id web-2 crontab > >(grep --line-buffered -v 'waiting for' >>screen) 2>&1 &
standby=$!
await "step 2 of 4"
printf '\033[31m%s\n' "$(date +%T) kill -9 of lead-exec on web-1" >>screen
kill -KILL $leader
await "the job exited"
draw failover.svg <screen
kill $standby
wait
rm -r leases.db*

# at DAY TIME COMMAND... runs it with the wall clock at that time of a day in January 2027.
at() {
    local offset=$(($(date -d "2027-01-$1 $2" +%s) - $(date +%s)))
    WALL_CLOCK_OFFSET_MS=${offset}000 LD_PRELOAD=$scratch/wall-clock.so "${@:3}" || true
}
for day in 11 12 13 14 15; do
    at $day 03:00 lead-exec -r backup --id web-1 --once-per '0 3 * * *' -- true
    at $day 06:00 lead-exec -r invoices --id web-2 --once-per '0 6 * * 1-5' -- test $day != 15
    [[ $day == 15 ]] || at $day 01:00 lead-exec -r reindex --id web-3 --once-per '0 1 * * *' -- true
done
at 14 12:00 lead-exec -r vacuum --id web-2 -- true
SUDO_USER=ops at 15 08:00 unshare -ru sh -c "hostname web-1; lead-exec pause -r vacuum --reason upgrade" >/dev/null
at 15 07:10 lead-exec -r worker --id web-3 -c 'sleep 0.5; touch ready; until [ -e end ]; do sleep 0.1; done' &
until [[ -e ready ]]; do sleep 0.1; done
{
    printf '\033[1m%s\n' '$ lead-exec list'
    at 15 08:30 script -qec 'lead-exec list' /dev/null
} | draw list.svg
touch end
wait
