// SPDX-License-Identifier: MIT
/* Names locks and call sites. */
#include "pgstall/server/symbols/lock_names.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "base/util.h"
#include "pgstall/server/layout.h"

#define LONGEST_SOURCE_PATH 512

void name_lwlock(struct server *server, enum lock_kind kind, uint64_t address, uint16_t tranche,
		 pid_t pid, struct lock_key *key)
{
	struct lwlock_name name;

	server_name_lwlock(server, pid, address, tranche, &name);
	lock_key_init(key, kind, name.name);
	key->address = address;
	key->partition = name.partition;
}

void name_address(struct server *server, enum lock_kind kind, uint64_t address, pid_t pid,
		  struct lock_key *key)
{
	char name[SERVER_NAME_SIZE];

	if (!address)
		snprintf(name, sizeof(name), "%s", lock_kinds[kind].unaddressed);
	else if (!server_name_address(server, pid, address, name))
		snprintf(name, sizeof(name), "0x%" PRIx64, address);
	lock_key_init(key, kind, name);
	key->address = address;
}

void name_source_file(struct server *server, pid_t pid, uint64_t address, char file[SITE_SIZE])
{
	char path[LONGEST_SOURCE_PATH];
	size_t length;

	if (!server_read_constant(server, pid, address, path, sizeof(path)))
		return;
	length = strlen(path);
	text_clean(file, SITE_SIZE, path + length - MIN(length, SITE_SIZE - 1), SITE_SIZE);
}

void name_site_by_caller(struct symbols *symbols, pid_t pid, uint64_t caller, struct lock_key *key)
{
	char name[FRAME_NAME_SIZE] = "";

	if (strcmp(key->function, PG_SPIN_WRAPPER) != 0)
		return;
	if (symbols && caller)
		symbols_name(symbols, pid, caller - 1, name);
	memset(key->function, 0, sizeof(key->function));
	memset(key->file, 0, sizeof(key->file));
	key->line = 0;
	text_clean(key->function, sizeof(key->function), name, sizeof(name));
}
