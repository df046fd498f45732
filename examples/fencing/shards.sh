#!/bin/sh
# Partitioned work, as one room for each shard: shards.sh COUNT COMMAND [ARG]...
# Run it on every host. Each shard is done once an hour, by whichever host gets to it.
set -eu
count=$1
shift

for shard in $(seq "$count"); do
    lead-exec --room "reindex-shard-$shard" --once-per 1h -- "$@" "$shard" &
done
wait
