# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Lets apt read other Debian suites, without touching the machine's own lists or packages.

# Arguments: an empty folder, `deb` or `deb-src`, and the suites. Later apt commands see only those.
# They see the packages of $ARCHITECTURE, if that is set.
use_suites() {
	local folder=$1 type=$2 archive suite

	# shellcheck disable=SC2016 # apt expands this
	archive=$(env -u APT_CONFIG apt-get indextargets --format '$(REPO_URI)' \
		'Origin: Debian' 'Label: Debian' | head -1)
	if [ -z "$archive" ]; then
		echo "setup: apt has no Debian archive in its lists: run apt-get update" >&2
		return 1
	fi
	mkdir -p "$folder"/{lists/partial,cache/archives/partial,none}
	# apt takes its lock beside this file, so steps that run at once each need their own.
	: >"$folder/status"
	for suite in "${@:3}"; do
		echo "$type [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $archive $suite main"
	done >"$folder/sources.list"
	cat >"$folder/apt.conf" <<-EOF
		Dir::Etc::SourceList "$folder/sources.list";
		Dir::Etc::SourceParts "$folder/none";
		Dir::Etc::PreferencesParts "$folder/none";
		Dir::State::Lists "$folder/lists";
		Dir::State::Status "$folder/status";
		Dir::Cache "$folder/cache";
		APT::Install-Recommends "false";
	EOF
	[ -z "${ARCHITECTURE:-}" ] || cat >>"$folder/apt.conf" <<-EOF
		APT::Architecture "$ARCHITECTURE";
		APT::Architectures "$ARCHITECTURE";
	EOF
	export APT_CONFIG=$folder/apt.conf
	apt-get -qq update --error-on=any
}
