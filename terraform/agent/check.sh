#!/bin/sh
# Waits for the node to join, then rehearses one step of the hook.
fail() {
  printf '%s\n' "$said" "$1"
  exit 1
}

# On the worker this asks as the node, so it also shows that the name means this machine and no other.
deadline=$(($(date +%s) + ${patience:?}))
until said=$(sudo -n env PATH="$PATH" "${program:?}" status -- "${node:?}" 2>&1); do
  if [ "$(date +%s)" -ge "$deadline" ]; then
    fail "the hook would not drain this worker: $program did not find it as $node within ${patience}s; correct node, or raise join_timeout"
  fi
  [ "$said" = "${told-}" ] || printf 'waiting for the node to join: %s\n' "$said" | head -n 1
  told=$said
  sleep 1
done

if [ "${rehearse:?}" = true ]; then
  # shellcheck disable=SC2086 # The flags are validated words.
  said=$(sudo -n --preserve-env=SSH_AUTH_SOCK env PATH="$PATH" "$program" remove --dry-run ${flags?} -- "$node" 2>&1)
  # A refusal (3) is about the pods of the moment, and shows that the path works.
  case $? in
  0 | 3) ;;
  *) fail "the hook would not drain this worker: $program cannot remove $node" ;;
  esac
fi
printf '%s\n' "checked: $program finds $node"
