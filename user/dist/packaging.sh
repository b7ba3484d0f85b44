# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# What make-deb and make-rpm share. Each first sets `kind` to deb or rpm.

fail() {
	echo "make ${kind:?}: $*" >&2
	exit 1
}

has_headers() {
	[ -x "$1" ] && [ -e "$("$1" --includedir-server)/postgres.h" ] && [ -e "$("$1" --pgxs)" ]
}

# Installs what the build lacks. Sets `pg_config` and `major` to the server that the extension is
# for: the one asked for, or else the one on the PATH, or else Debian's 15.
prepare() {
	local asked=$1

	pg_config=$(command -v "${asked:-pg_config}" || true)
	if has_headers "$pg_config"; then
		PGSTALL_PG_CONFIGS=$pg_config .ci/setup/run "$kind"
	elif [ -n "$asked" ]; then
		fail "$asked is no pg_config with server headers; install postgresql-server-dev-MAJOR"
	else
		PGSTALL_PG_CONFIGS='' .ci/setup/run "$kind"
		pg_config=${PGSTALL_CACHE:-/var/cache/pgstall-dev}/debian-15
		pg_config+=/usr/lib/postgresql/15/bin/pg_config
	fi
	pg_config=$(realpath -s "$pg_config")
	major=$("$pg_config" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
	echo "make $kind: building, with the extension for PostgreSQL $major" >&2
}

# Arguments: a log file and a command. Its output is shown only if it fails.
quietly() {
	"${@:2}" >"$1" 2>&1 && return
	tail -n 30 "$1" >&2
	fail "the build failed; all that it said is in $1"
}
