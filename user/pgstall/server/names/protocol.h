/* SPDX-License-Identifier: MIT */
/* The packets between pgstall and its login process. */
#ifndef SERVER_NAMES_PROTOCOL_H
#define SERVER_NAMES_PROTOCOL_H

#include <sys/un.h>

#include "pgstall/server/names/names.h"

#define MAX_BATCH 1024

/* Where the login process has its end of the channel. */
#define CHANNEL_FD 3

struct request {
	uint64_t start_time; /* the postmaster's PgStartTime */
	uint64_t count;
	struct name_key keys[MAX_BATCH];
};

enum reply_type {
	REPLY_DONE,    /* ends the start, and each batch */
	REPLY_FAILED,  /* does so too; `text` is the reason */
	REPLY_BAD_DSN, /* likewise, if that is the user's mistake */
	REPLY_NAME,    /* `text` is the name for key `number`, or empty if it has none */
	REPLY_CONNECT, /* asks for a connection to `address`, which is `number` bytes long */
};

struct reply {
	uint32_t type; /* enum reply_type */
	uint32_t number;
	union {
		char text[NAMES_TEXT_SIZE];
		struct sockaddr_un address;
	};
};

#endif
