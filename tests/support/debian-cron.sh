#!/usr/bin/env bash
# Runs Debian's cron on one crontab, as root's, apart from the machine's own crontabs.
# With -n, it only has `crontab -n` check the file.
# usage, as root: debian-cron.sh UNPACKED_PACKAGE CRONTAB [-n]
set -euo pipefail

if (($$ != 1)); then
    exec unshare -mpf --mount-proc --kill-child "$0" "$@"
fi

for folder in /run /var/spool /etc/pam.d /etc/cron.d; do
    [[ ! -d $folder ]] || mount -t tmpfs none "$folder"
done
[[ ! -e /etc/crontab ]] || mount --bind /dev/null /etc/crontab
printf '%s required pam_permit.so\n' auth account session >/etc/pam.d/cron
install -D -m 600 "$2" /var/spool/cron/crontabs/root
if [[ ${3:-} == -n ]]; then
    exec "$1/usr/bin/crontab" -n "$2"
fi
exec "$1/usr/sbin/cron" -f
