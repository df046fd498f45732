#!/bin/sh
# A job that its successor continues: lead-exec --room import -- resumable.sh FOLDER LAST_ITEM
# FOLDER stands for storage that all hosts reach.
set -eu
cd "$1"

# Reading through the fence records our term first, so no earlier leader can write after it.
item=$(lead-exec fence fence -- sh -c 'cat checkpoint 2>/dev/null || echo 0')
while [ "$item" -lt "$2" ]; do
    item=$((item + 1))
    # The work. It may be repeated once after a crash, so it must be idempotent.
    echo "$item $LEASE_TERM" >>imported
    lead-exec fence fence -- sh -c "echo $item >checkpoint.new && mv checkpoint.new checkpoint"
done
