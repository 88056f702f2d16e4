#!/bin/sh
# The Node that NODE means; with no NODE, this machine's.
name_of() { sudo -n env PATH="$PATH" drainpipe-agent status -o json -- "$@" | sed -n 's/^{"event":"status","node":"\([^"]*\)".*/\1/p'; }

# The hook stores an address, and a cloud hands a dead machine's address to the next one.
here=$(name_of)
if [ -n "$here" ] && [ "$here" != "$(name_of "${node:?}")" ]; then
  printf '%s\n' "this machine is not $node, so it stays in the cluster"
  exit 1
fi
# shellcheck disable=SC2086 # The flags are validated words.
exec sudo -n --preserve-env=SSH_AUTH_SOCK env PATH="$PATH" drainpipe-agent remove --ignore-not-found ${flags?}
