#!/bin/bash
# expected.txt is what `generate.py --answer` prints. Spacing and the order of lines do not count.
mkdir -p /logs/verifier
echo 0 > /logs/verifier/reward.txt
lines() { tr -d ' \t\r' < "$1" | grep . | LC_ALL=C sort; }
if [ ! -f /app/overcharged.csv ]; then
    echo "FAIL: there is no overcharged.csv"
    exit 1
fi
if [ "$(lines /app/overcharged.csv)" != "$(lines /tests/expected.txt)" ]; then
    printf 'FAIL: wrong answer\n-- expected\n%s\n-- found\n' "$(cat /tests/expected.txt)"
    head -n 50 /app/overcharged.csv
    exit 1
fi
echo 1 > /logs/verifier/reward.txt
