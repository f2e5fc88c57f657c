#!/bin/bash
set -eu
cp /solution/schedule.py runner/schedule.py
