#!/bin/bash
set -eu
PYTHONPATH="$PWD" python3 -B /solution/solve.py
