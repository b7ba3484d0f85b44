// SPDX-License-Identifier: MIT
/* Names the lock and the call site of a wait that the probes saw. */
#include "pgstall/trace/naming.h"

#include <bpf/bpf.h>
#include <stdio.h>

#include "base/text.h"
#include "base/util.h"

static void site_read(const struct probes *probes, struct server *server,
		      const struct site_key *site, pid_t pid, struct site_text *text)
{
	if (!bpf_map_lookup_elem(bpf_map__fd(probes->bpf->maps.sites), site, text)) {
		/* The probes keep only the start of a long path. */
		if (strnlen(text->file, sizeof(text->file)) >= sizeof(text->file) - 1)
			name_source_file(server, pid, site->file, text->file);
		text_clean(text->function, sizeof(text->function), text->function,
			   sizeof(text->function));
		text_clean(text->file, sizeof(text->file), text->file, sizeof(text->file));
		return;
	}
	if (!server_read_constant(server, pid, site->function, text->function,
				  sizeof(text->function)))
		text->function[0] = '\0';
	text->file[0] = '\0';
	name_source_file(server, pid, site->file, text->file);
}

/* The loops other than s_lock's tell which they are by the function in their SpinDelayStatus. */
static void name_spin(const struct probes *probes, struct server *server,
		      const struct wait_key *wait, pid_t pid, struct lock_key *key)
{
	bool loop = wait->kind == WAIT_SPIN_LOOP;
	struct site_text site;

	site_read(probes, server, &wait->site, pid, &site);
	if (loop && !strcmp(site.function, "LWLockWaitListLock")) {
		if (wait->address || wait->folded)
			name_lwlock(server, LOCK_WAIT_LIST,
				    wait->address ? wait->address - LWLOCK_STATE_OFFSET : 0,
				    wait->tranche, pid, key);
		else
			lock_key_init(key, LOCK_WAIT_LIST, "LWLocks");
	} else if (loop && (!strcmp(site.function, "LockBufHdr") ||
			    !strcmp(site.function, "WaitBufHdrUnlocked"))) {
		name_address(server, LOCK_BUFFER_HEADER, wait->address, pid, key);
	} else {
		name_address(server, LOCK_SPINLOCK, wait->address, pid, key);
		snprintf(key->function, sizeof(key->function), "%s", site.function);
		snprintf(key->file, sizeof(key->file), "%s", site.file);
		key->line = wait->line;
	}
}

struct page page_of(const struct buffer_tag *tag)
{
	/* An empty buffer's tag has no relation, and its other fields are not zeroes. */
	if (!tag->relfilenode)
		return (struct page){ 0 };
	return (struct page){ tag->tablespace, tag->database, tag->relfilenode, tag->fork,
			      tag->block };
}

void name_wait(const struct probes *probes, struct server *server, struct symbols *symbols,
	       const struct wait_key *wait, pid_t pid, struct lock_key *key)
{
	if (wait->kind <= WAIT_SPIN_LOOP)
		name_spin(probes, server, wait, pid, key);
	else if (wait->kind == WAIT_LWLOCK)
		name_lwlock(server, LOCK_LWLOCK, wait->address, wait->tranche, pid, key);
	else
		lock_key_init(
			key, LOCK_GROUP_UPDATE,
			server_group_update_name(server, wait->kind == WAIT_PROC_ARRAY_GROUP));
	name_site_by_caller(symbols, pid, wait->caller, key);
	key->page = page_of(&wait->page);
	/* A group update has no address to lose. */
	key->folded = wait->folded && key->kind != LOCK_GROUP_UPDATE;
}
