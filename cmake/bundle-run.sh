#!/bin/sh
# Runs a program of this bundle with the libraries beside it: `./run bench_workloads --cuda`.
# `./run tests [ARGS]` runs every test suite; set WRAPPER to put each under, say, compute-sanitizer.
here=$(cd "$(dirname "$0")" && pwd)
export LD_LIBRARY_PATH="$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" PATH="$here/bin:$PATH"
export QUANTBIN_SOURCE="${QUANTBIN_SOURCE:-$here}"
[ "$1" = tests ] || exec "$@"
shift
status=0
for suite in "$here"/bin/test_*; do
  echo "== ${suite##*/}"
  $WRAPPER "$suite" "$@" || status=1
done
exit $status
