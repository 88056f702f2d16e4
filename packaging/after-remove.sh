#!/bin/sh
# dpkg's postrm and rpm's %postun.
set -e

# As is usual on Debian, a service stays enabled until the purge: installing again starts it again.
case "$1" in
    purge | 0) rm -f /etc/systemd/system/multi-user.target.wants/@NAME@.service ;;
esac

[ ! -d /run/systemd/system ] || systemctl daemon-reload
