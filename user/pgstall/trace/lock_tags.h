/* SPDX-License-Identifier: MIT */
/* Tells the probes where to look for the tag behind a wait for a LockManager partition. */
#ifndef TRACE_LOCK_TAGS_H
#define TRACE_LOCK_TAGS_H

#include "bpf/shared/lock_tags.h"
#include "pgstall/server/server.h"

/* Returns why no tag can be found, with `settings` zeroed; or NULL. */
const char *server_lock_tag_settings(const struct server *server,
				     struct lock_tag_settings *settings);

#endif
