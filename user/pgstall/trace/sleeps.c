// SPDX-License-Identifier: MIT
/* Gathers the addresses and the numbers by which the probes name a sleep. */
#include "pgstall/trace/sleeps.h"

#include "pgstall/server/state.h"

_Static_assert(LWLOCK_STRIDE == PG_LWLOCK_STRIDE, "the probes index the same array");

void server_sleep_settings(const struct server *server, struct sleep_settings *settings)
{
	const struct layout *layout = server->layout;

	*settings = (struct sleep_settings){
		.event_pointer = server->facts.wait_event_pointer,
		.lwlocks_pointer = server->variables.main_lwlocks,
		.individual_locks = server->current->partitions.individual_locks,
		.own_content_locks = server->facts.own_content_locks,
	};
	if (!server_fits(server, CHECK_VERSION))
		return;
	settings->proc_array_event = PG_WAIT_EVENT(WAIT_CLASS_IPC, layout->ipc.proc_array_group);
	settings->xact_event = PG_WAIT_EVENT(WAIT_CLASS_IPC, layout->ipc.xact_group);
	if (layout->spin_delay_event)
		settings->spin_delay_event =
			PG_WAIT_EVENT(WAIT_CLASS_TIMEOUT, layout->spin_delay_event);
	if (!server_fits(server, CHECK_PROCS))
		return;
	settings->proc_pointer = server->variables.own_proc;
	settings->procs_pointer = server->variables.proc_global;
	settings->proc_size = layout->proc.size;
	settings->lwlock_flag = layout->proc.lwlock_waiting;
	settings->proc_array_flag = layout->proc.proc_array_group;
	settings->xact_flag = layout->proc.xact_group;
	if (!settings->event_pointer) {
		settings->event_pointer = server->variables.own_proc;
		settings->event_offset = layout->proc.wait_event;
	}
}
