// SPDX-License-Identifier: MIT
/* Lines up two sweeps by client count. */
#include "pgstall/report/sweep/overlay.h"

#include "base/util.h"
#include "pgstall/model/json_build.h"
#include "pgstall/report/json.h"

static void labels_settle(struct curve *curve, struct curve *against)
{
	if (!against->label[0] || !strcmp(against->label, curve->label))
		curve_set_label(against, "before");
	if (!curve->label[0] || !strcmp(against->label, curve->label))
		curve_set_label(curve, strcmp(against->label, "after") ? "after" : "later");
}

/* Returns 0 after the last. */
static int clients_after(const struct overlay *overlay, int clients)
{
	int next = 0;

	for (size_t i = 0; i < overlay->curve_count; i++)
		for_each_point(point, overlay->curves[i])
			if (point->run_count && point->clients > clients &&
			    (!next || point->clients < next))
				next = point->clients;
	return next;
}

void overlay_init(struct overlay *overlay, struct curve *curve, struct curve *against)
{
	*overlay = (struct overlay){ 0 };
	if (against) {
		labels_settle(curve, against);
		overlay->curves[overlay->curve_count++] = against;
	}
	overlay->curves[overlay->curve_count++] = curve;
	for (int clients = 0; (clients = clients_after(overlay, clients));)
		overlay->clients[overlay->column_count++] = clients;
}

bool overlay_change(const struct overlay *overlay, int clients, struct change *change)
{
	const struct curve_point *before = curve_point_at(overlay->curves[0], clients);
	const struct curve_point *after = curve_point_at(overlay_latest(overlay), clients);

	if (!before || !after || before == after)
		return false;
	*change = (struct change){
		.before = before,
		.after = after,
		.ratio = after->tps / before->tps,
		.has_spread = before->run_count > 1 && after->run_count > 1,
		.runs_overlap = before->least_tps <= after->most_tps &&
				after->least_tps <= before->most_tps,
	};
	return true;
}

static json_t *json_of_curve(const struct curve *curve)
{
	json_t *json = json_checked(json_copy(curve->document));

	object_set(json, "label", json_of_text(curve->label));
	return json;
}

static json_t *json_of_changes(const struct overlay *overlay)
{
	json_t *changes = json_checked(json_array());
	struct change change;

	for (size_t i = 0; i < overlay->column_count; i++)
		if (overlay_change(overlay, overlay->clients[i], &change))
			array_put(changes,
				  json_pack("{si so so}", "clients", overlay->clients[i],
					    "tps_ratio", json_of_fraction(change.ratio),
					    "runs_overlap",
					    change.has_spread ? json_boolean(change.runs_overlap)
							      : json_null()));
	return changes;
}

void overlay_write_json(FILE *out, const struct overlay *overlay)
{
	json_t *json = json_of_curve(overlay_latest(overlay));

	if (overlay->curve_count > 1) {
		object_set(json, "against", json_of_curve(overlay->curves[0]));
		object_set(json, "changes", json_of_changes(overlay));
	}
	json_write_line(out, json);
}

bool overlay_blames(const struct overlay *overlay, const struct curve_lock *lock)
{
	for (size_t i = 0; i < overlay->curve_count; i++)
		for (size_t other = 0; other < overlay->curves[i]->lock_count; other++)
			if (!strcmp(overlay->curves[i]->locks[other].label, lock->label))
				return true;
	return false;
}
