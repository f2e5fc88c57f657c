#!/bin/bash
set -eu
cp /solution/merge.py merge.py
