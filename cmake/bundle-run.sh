#!/bin/sh
# Runs a command with this bundle's programs and libraries: `./run test_all --part=gpu`.
here=$(cd "$(dirname "$0")" && pwd)
export LD_LIBRARY_PATH="$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" PATH="$here/bin:$PATH" QUANTBIN_SOURCE="$here"
exec "$@"
