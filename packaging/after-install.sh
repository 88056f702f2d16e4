#!/bin/sh
# dpkg's postinst ("configure [OLD-VERSION]") and rpm's %post ("1", or more for an upgrade).
set -e

case "$1:${2-}" in
    configure: | 1:)
        systemctl --quiet enable @NAME@.service
        echo "Check this machine with: sudo @NAME@ doctor"
        ;;
    abort-*) exit 0 ;;
esac

# The package does not own the configuration, so that no upgrade asks about it and no removal takes it.
[ -d /etc/drainpipe ] || install -d /etc/drainpipe
for template in /usr/share/@NAME@/*; do
    [ -e "/etc/drainpipe/${template##*/}" ] || install -m 644 "$template" /etc/drainpipe/
done

# Not so while an image is being built.
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    if systemctl --quiet is-enabled @NAME@.service; then
        # The agent comes after the kubelet, and that of k3s is "starting" until it has joined.
        systemctl restart --job-mode=ignore-dependencies @SERVICES@ ||
            echo "@NAME@ did not start; see journalctl -u @NAME@" >&2
    fi
fi
