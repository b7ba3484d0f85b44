/* SPDX-License-Identifier: MIT */
/* Reads the settings that a verdict may mention from the postmaster's own variables. */
#ifndef SERVER_SETTINGS_H
#define SERVER_SETTINGS_H

#include "pgstall/model/activity.h"
#include "pgstall/server/server.h"

struct settings_reader {
	const struct server *server;
	uint64_t addresses[SETTING_COUNT]; /* 0 where the executable has no such variable */
	uint64_t statements_max, statements_counted;
	unsigned int statements_tries;
};

void settings_reader_open(struct settings_reader *reader, const struct server *server);

/* For the thread that names things. A setting that cannot be read stays as it is. */
void settings_read(struct settings_reader *reader, char settings[SETTING_COUNT][SETTING_SIZE]);

#endif
