#!/bin/bash
set -eu
# The history is not monotonic, so walk back from the tip instead of bisecting.
copy=$(mktemp -d "${TMPDIR:-/tmp}/history.XXXXXX")
git clone -q shipping "$copy"
cd "$copy"
for commit in $(git rev-list main); do
    git checkout -q "$commit"
    [ "$(python3 -B quote.py 2000 north)" = 1100 ] && break
    echo "$commit" > /app/answer.txt
done
cd /app
rm -rf "$copy"
