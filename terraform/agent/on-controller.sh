#!/bin/sh
# shellcheck disable=SC2086 # The flags are validated words.
exec sudo -n env PATH="$PATH" drainpipe-relay remove --ignore-not-found ${flags?} -- "${node:?}"
