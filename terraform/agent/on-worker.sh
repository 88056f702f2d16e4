#!/bin/sh
# Plain sudo drops the forwarded agent, so this asks as the node, which may ask only about itself.
is_here() { sudo -n env PATH="$PATH" drainpipe-agent status -- "$@" >/dev/null 2>&1; }

# The hook stores an address, and a cloud hands a dead machine's address to the next one.
if ! is_here "${node:?}" && is_here; then
  printf '%s\n' "this machine is not $node, so it stays in the cluster"
  exit 1
fi
# shellcheck disable=SC2086 # The flags are validated words.
exec sudo -n --preserve-env=SSH_AUTH_SOCK env PATH="$PATH" drainpipe-agent remove ${flags?}
