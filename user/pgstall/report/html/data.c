// SPDX-License-Identifier: MIT
/* Gathers what a page holds: the whole range's view, the timeline, its episodes and the excerpt. */
#include "base/util.h"
#include "pgstall/model/json_build.h"
#include "pgstall/model/labels.h"
#include "pgstall/report/html/excerpt.h"
#include "pgstall/report/html/page.h"
#include "pgstall/report/html/view.h"

static json_t *json_of_load(struct load load)
{
	return json_pack("{so so}", "commits", json_of_real(load.commits), "sessions",
			 json_of_real(load.sessions));
}

static json_t *json_of_episodes(const struct episodes *episodes, const struct snapshot *names,
				uint64_t origin_ns)
{
	json_t *array = json_array();

	for (size_t i = 0; i < episodes->count; i++) {
		const struct episode *episode = &episodes->worst[i];

		array_put(array, json_pack("{sf sf so so ss?}", "start",
					   seconds_from(origin_ns, episode->start_ns), "end",
					   seconds_from(origin_ns, episode->end_ns), "during",
					   json_of_load(episode->during), "calm",
					   json_of_load(episode->calm), "wait",
					   snapshot_text(names, episode->wait)));
	}
	return view_table(array, episodes->found);
}

/* Of every episode that was found, listed or not. */
static json_t *json_of_stretches(const struct episodes *episodes, uint64_t origin_ns)
{
	json_t *array = json_array();

	for (size_t i = 0; i < episodes->found; i++)
		array_put(array,
			  json_pack("[ff]", seconds_from(origin_ns, episodes->worst[i].start_ns),
				    seconds_from(origin_ns, episodes->worst[i].end_ns)));
	return array;
}

static json_t *json_of_names(const struct snapshot *names)
{
	json_t *array = json_array();

	for (uint32_t id = 0; id <= names->labels.text_count; id++)
		array_put(array, json_of_text(snapshot_text(names, id)));
	return array;
}

static json_t *json_of_groupings(void)
{
	json_t *array = json_array();

	for (int by = 0; by < GROUPING_COUNT; by++)
		array_put(array, json_string(grouping_names[by]));
	return array;
}

static json_t *data_of(struct recording *recording, const struct interval *sum,
		       struct timeline *timeline, struct error *error)
{
	struct episodes episodes = episodes_find(timeline);
	json_t *excerpt = excerpt_make(recording, sum, timeline, &episodes, error), *data = NULL;
	uint64_t origin_ns = recording->start_ns;

	if (excerpt) {
		data = json_object();
		object_set(data, "origin_ms", json_of_count(origin_ns / NS_PER_MS));
		object_set(data, "cpus", json_of_real(timeline->cpus));
		object_set(data, "has_sessions", json_boolean(timeline->has_sessions));
		object_set(data, "has_stacks", json_boolean(recording->has_stacks));
		object_set(data, "groupings", json_of_groupings());
		object_set(data, "view", view_make(sum));
		object_set(data, "episodes",
			   json_of_episodes(&episodes, &timeline->names, origin_ns));
		object_set(data, "troubled", json_of_stretches(&episodes, origin_ns));
		object_set(data, "waits", json_of_names(&timeline->names));
		object_set(data, "points", json_of_points(timeline, origin_ns));
		object_set(data, "excerpt", excerpt);
	}
	free(episodes.worst);
	return data;
}

json_t *page_data(struct recording *recording, enum grouping by, struct error *error)
{
	struct timeline timeline = { 0 };
	struct interval sum;
	json_t *data = NULL;

	if (!recording_sum(recording, by, &sum, error) &&
	    !timeline_read(&timeline, recording, &sum, error))
		data = data_of(recording, &sum, &timeline, error);
	timeline_clear(&timeline);
	interval_clear(&sum);
	return data;
}
