#!/bin/sh
# stop.sh PID_FILE: stops a run that Harbor has timed out. Otherwise the run would outlive Harbor's
# exec, keep spending, and change files while the verifier runs.
pid=$(cat "$1" 2> /dev/null) || exit 0
kill "$pid" 2> /dev/null || exit 0

# On SIGTERM Troupe stops its commands, and records what they had printed.
tries=100
while kill -0 "$pid" 2> /dev/null; do
  tries=$((tries - 1))
  [ "$tries" -gt 0 ] || { kill -9 "$pid"; break; }
  sleep 0.1
done
