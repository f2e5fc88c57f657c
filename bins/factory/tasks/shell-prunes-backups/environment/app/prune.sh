#!/bin/bash
here=$(dirname "$0")
. "$here/lib/archives.sh"
. "$here/lib/policy.sh"

dry=
if [ "$1" = -n ]; then
    dry=1
    shift
fi
folder=$2

rules "$1" | while read -r set count; do
    seen=0
    for name in $(newest_first "$folder" "$set"); do
        seen=$((seen + 1))
        is_held "$folder" "$name" && continue
        [ "$seen" -le "$count" ] && continue
        echo "delete $name"
        [ -z "$dry" ] && rm -f "$folder/$name"
    done
done
