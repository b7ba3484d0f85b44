// SPDX-License-Identifier: MIT
/* Describes statements and sessions in words. */
#include "pgstall/report/describe_active.h"

#include <inttypes.h>

#include "base/util.h"
#include "pgstall/model/labels.h"

struct label statement_label(const struct snapshot *snapshot, const struct active_owner *owner)
{
	const char *text = snapshot_name(snapshot, name_key_of(NAME_QUERY, owner->who.query_id));

	if (owner->who.others)
		return (struct label){ OTHERS };
	if (owner->who.query_id)
		return label_of("%" PRId64 " %s", (int64_t)owner->who.query_id,
				text ?: owner->text);
	if (owner->fingerprint)
		return label_of("#%08" PRIx32 " %s", (uint32_t)(owner->fingerprint >> 32),
				owner->text);
	return label_of("%s", owner->text[0] ? owner->text : "(no statement is known)");
}

struct label session_label(const struct snapshot *snapshot, const struct active_owner *owner)
{
	const char *type = snapshot_text(snapshot, owner->who.backend_type);
	const char *parts[] = { type && strcmp(type, "client backend") != 0 ? type : NULL,
				snapshot_text(snapshot, owner->who.application),
				snapshot_text(snapshot, owner->who.client) };
	struct label label =
		label_of("%s", owner->pid ? format_pid(owner->pid, owner->inner_pid).text : OTHERS);

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (parts[i] && *parts[i])
			label = label_of("%s %s", label.text, parts[i]);
	return label;
}

struct label spent_on_label(const struct active_sum *sum, int columns)
{
	struct label label = { "" };
	bool fits = true;

	for (int i = 0; fits && i < ACTIVE_SUM_WAITS && sum->waits[i].ns; i++) {
		struct cell share = format_share((double)sum->waits[i].ns / (double)sum->active_ns);

		fits = label_extend(
			&label,
			label_of("%s %s", share.text, wait_label(&sum->waits[i].wait).text).text,
			columns);
	}
	return label;
}
