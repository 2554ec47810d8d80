#include "libop/event_list.h"

#include <opscope/text.h>

#include "libop/event_kernel.h"
#include "libop/event_pfm.h"
#include "libop/event_table.h"

#define TITLE_SIZE 400

void op_event_list_free(struct op_event_list *list)
{
	op_vec_each(group, &list->groups) {
		op_vec_free(&group->events);
		op_pool_free(&group->obstacles);
	}
	op_vec_free(&list->groups);
	op_vec_free(&list->tried.attrs);
	op_entries_free(&list->entries);
}

static struct op_event_group *find_group(struct op_event_list *list, const char *title)
{
	struct op_event_group added = { .title = op_entries_keep(&list->entries, title) };

	op_vec_each(group, &list->groups)
		if (group->title == added.title)
			return group;
	if (!added.title || op_vec_push(&list->groups, added) < 0)
		return NULL;
	return &list->groups.at[list->groups.count - 1];
}

static int try_entry(const struct op_event_entry *entry, struct op_features *features,
		     struct op_tried *tried, struct op_error *err)
{
	struct op_event event = { .spec = { .kernel = true, .user = true } };

	if (entry->masks.list.count && !entry->masks.fallback)
		op_copy_text(event.spec.mask, sizeof(event.spec.mask),
			     entry->masks.list.at[0].name);
	if (op_entry_encode(&event, entry, err) < 0 ||
	    (entry->ext && op_event_bind(&event, features, err) < 0))
		return op_failure(err->code);
	return op_event_try(&event, features, tried, err);
}

/* So that events refused for one cause share one line. */
static void leave_out_name(struct op_error *obstacle, const char *name)
{
	const struct op_error whole = *obstacle;
	const char *at = strstr(whole.text, name);

	if (at)
		op_set_error(obstacle, whole.code, "%.*ssuch an event%s", (int)(at - whole.text),
			     whole.text, at + strlen(name));
}

static int add_event(struct op_event_list *list, const char *title, struct op_listed_event listed,
		     struct op_features *features)
{
	struct op_event_group *group = find_group(list, title);
	struct op_error obstacle;

	listed.available = list->cpu_type || list->untried ||
			   try_entry(&listed.entry, features, &list->tried, &obstacle) == 0;
	if (!listed.available && listed.entry.ext)
		leave_out_name(&obstacle, listed.entry.name);
	if (!group || (!listed.available && op_pool_add(&group->obstacles, obstacle.text) < 0))
		return -ENOMEM;
	return op_vec_push(&group->events, listed);
}

static int add_kernel_events(struct op_event_list *list)
{
	for (const struct op_kernel_event *known = op_kernel_events; known->name; known++) {
		struct op_listed_event listed = { op_kernel_event_entry(known),
						  .other_name = known->alias };
		const char *title = known->type == PERF_TYPE_SOFTWARE ? "Software events"
								      : "Generic hardware events";

		if (add_event(list, title, listed, NULL) < 0)
			return -ENOMEM;
	}
	return 0;
}

static const char *feature_title(char title[TITLE_SIZE], const struct op_feature *feature)
{
	snprintf(title, TITLE_SIZE, "Events of the feature %s", feature->name);
	return title;
}

static const char *entry_title(char title[TITLE_SIZE], const struct op_event_entry *entry,
			       struct op_features *features)
{
	const struct op_feature *feature;
	struct op_error ignored;

	if (entry->alias)
		return "Other names for the kernel's events";
	if (entry->ext && op_entry_feature(features, entry->ext, &feature, &ignored) == 0)
		return feature_title(title, feature);
	if (entry->ext)
		return "Events of features that are not installed";
	snprintf(title, TITLE_SIZE, "Hardware events of %s", entry->origin);
	return title;
}

static bool has_table_entry(const struct op_event_list *list, const char *name)
{
	op_vec_each(entry, &list->entries.list)
		if (entry->ext && strcasecmp(entry->name, name) == 0)
			return true;
	return false;
}

static int add_feature(struct op_event_list *list, const struct op_feature *feature,
		       struct op_features *features)
{
	struct opd_ext_event known;
	char title[TITLE_SIZE];

	for (unsigned int counter = 0; op_feature_event(feature, NULL, counter, &known);
	     counter++) {
		struct op_listed_event listed = { .entry = op_feature_entry(feature, counter,
									    &known) };

		if (!has_table_entry(list, known.name) &&
		    add_event(list, feature_title(title, feature), listed, features) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_entries(struct op_event_list *list, struct op_features *features)
{
	char title[TITLE_SIZE];
	bool knows_cpu = false;

	op_vec_each(entry, &list->entries.list) {
		knows_cpu |= entry->pfm_pmu != NULL;
		if (add_event(list, entry_title(title, entry, features),
			      (struct op_listed_event){ .entry = *entry }, features) < 0)
			return -ENOMEM;
	}
	if (knows_cpu)
		return 0;

	struct op_event_group *group = find_group(list, "Hardware events of this CPU model");

	return group ? op_pool_add(&group->obstacles,
				   "libpfm4 does not know this CPU, or is not installed; install a "
				   "newer one, or use the generic events")
		     : -ENOMEM;
}

static void check_kernel_access(struct op_event_list *list)
{
	struct op_event event = { 0 };
	struct op_error obstacle;

	op_kernel_encode(&event, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
	if (op_event_try(&event, NULL, NULL, &obstacle) == 0 &&
	    op_event_probe(&event, &obstacle) < 0)
		list->kernel_obstacle = obstacle;
}

int op_event_list_make(struct op_event_list *list, struct op_features *features,
		       const struct op_log *log, struct op_error *err)
{
	if (op_cpu_load_own_table(&list->entries, err) < 0 ||
	    op_event_tables_load(&list->entries, err) < 0 || op_pfm_load(&list->entries, err) < 0)
		return op_failure(err->code);
	op_features_load_all(features, log);
	check_kernel_access(list);

	if (add_kernel_events(list) < 0 || add_entries(list, features) < 0)
		return op_nomem(err);
	for (size_t i = 0; i < features->loaded.count; i++)
		if (add_feature(list, features->loaded.at[i], features) < 0)
			return op_nomem(err);
	return 0;
}

static bool is_in_table(const struct op_cpu_type *cpu, const char *name)
{
	op_vec_each(entry, &cpu->entries.list)
		if (!entry->pfm_pmu && strcasecmp(entry->name, name) == 0)
			return true;
	return false;
}

int op_event_list_make_for(struct op_event_list *list, const struct op_cpu_type *cpu,
			   struct op_error *err)
{
	char title[TITLE_SIZE];

	list->cpu_type = cpu->name;
	if (op_event_tables_load(&list->entries, err) < 0)
		return op_failure(err->code);
	if (add_kernel_events(list) < 0)
		return op_nomem(err);
	op_vec_each(entry, &list->entries.list)
		if (entry->alias && !is_in_table(cpu, entry->name) &&
		    add_event(list, entry_title(title, entry, NULL),
			      (struct op_listed_event){ .entry = *entry }, NULL) < 0)
			return op_nomem(err);
	op_vec_each(entry, &cpu->entries.list)
		if (add_event(list, entry_title(title, entry, NULL),
			      (struct op_listed_event){ .entry = *entry }, NULL) < 0)
			return op_nomem(err);
	return 0;
}
