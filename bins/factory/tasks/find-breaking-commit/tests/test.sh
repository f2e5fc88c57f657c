#!/bin/bash
mkdir -p /logs/verifier
echo 0 > /logs/verifier/reward.txt
cd /app || exit 1
PYTHONPATH="$PWD" python3 -B /tests/check.py || exit 1
echo 1 > /logs/verifier/reward.txt
