#!/bin/sh
# usage: source.sh SUITE
#
# Prints a line of sources.list for that suite of Debian, on the mirror that this machine uses for its own.
case $1 in
*-security) label=Debian-Security ;;
*) label=Debian ;;
esac
apt-get indextargets --format "deb \$(REPO_URI) $1 main" 'Origin: Debian' "Label: $label" | grep -m 1 . ||
    { echo "apt knows no mirror of $label: add one, and run apt-get update" >&2; exit 1; }
