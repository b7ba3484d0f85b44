/* SPDX-License-Identifier: MIT */
/* What tells one server from another, and stays the same when a server restarts. */
#ifndef MODEL_ORIGIN_H
#define MODEL_ORIGIN_H

#include <stdint.h>

/* A member that is not known is 0 or empty. A standby has the system identifier of its primary. */
struct origin {
	uint64_t system_id; /* as in pg_control_system() */
	char host[72];	    /* on which pgstall ran */
	char data_dir[256]; /* cleaned, and cut to fit */
};

#endif
