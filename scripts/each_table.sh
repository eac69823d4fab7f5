#!/bin/sh
# Cross-validate each table into a folder of its own. Run it again to resume.
#
#     sh scripts/each_table.sh results data/*.csv
#
# A table that is refused or has a failed task does not stop the others, and makes the exit status 1.

[ $# -ge 2 ] || { echo "Usage: sh $0 FOLDER TABLE..." >&2; exit 2; }
results=$1
shift
mkdir -p "$results" || exit 2
trap 'exit 130' INT

status=0
taken=/
for table in "$@"; do
    name=$(basename "$table")
    # Tables in two folders can have one name, and macOS takes names that differ only in case for one.
    while folded=$(printf %s "$name" | tr '[:upper:]' '[:lower:]'); [ "${taken#*"/$folded/"}" != "$taken" ]; do
        name=$name+
    done
    taken=$taken$folded/
    if fmog crossval "$table" -o "$results/$name" >"$results/$name.log" 2>&1; then
        echo "$table: done"
    else
        echo "$table: exit status $?, see $results/$name.log"
        status=1
    fi
done
exit $status
