/* The windows are summed up first, then their counts. Only the ids in the sums are looked up. */
#include "libfleet/ask.h"

#include "libdb/held.h"
#include "libfleet/lookup.h"
#include "libfleet/wire.h"
#include "libop/facts.h"

/* Reports compare events pair by pair, over all sets. */
#define MAX_EVENTS 4096
#define SEVERAL_CPUS "several models"

/* The total or a loss of one event in one set, or of none. */
struct total {
	uint64_t set, count, start, end;
	uint32_t event; /* index in the lookup's, or OPDB_ALL */
	uint32_t cause;
};

struct group {
	uint64_t id;

	uint32_t name;
};

struct context {
	struct opdb_context stored;
	uint32_t group;

	uint32_t id;
};

struct asking {
	const struct fleet_question *question;
	struct fleet_answer *answer;
	struct opdb_reader *reader;
	struct fleet_lookup lookup;
	struct fleet_scope scope;
	struct op_table hosts, groups, contexts;
	uint32_t cpu;
	OP_VEC(struct total) totals;
	OP_VEC(struct opdb_count) counts; /* until looked up, image and callers are the lookup's */
};

static void free_asking(struct asking *asking)
{
	fleet_lookup_free(&asking->lookup);
	op_vec_free(&asking->scope.events);
	op_vec_free(&asking->scope.net_names);
	op_table_free(&asking->hosts);
	op_table_free(&asking->groups);
	op_table_free(&asking->contexts);
	op_vec_free(&asking->totals);
	op_vec_free(&asking->counts);
}

void fleet_answer_free(struct fleet_answer *answer)
{
	op_vec_free(&answer->hosts);
	op_vec_free(&answer->groups);
	*answer = (struct fleet_answer){ 0 };
}

static int note_host(struct asking *asking, uint32_t host, struct group group, uint32_t cpu)
{
	struct group *kept = op_table_get(&asking->groups, &group);

	if (!kept)
		return -ENOMEM;
	*kept = group;
	if (cpu && asking->cpu != cpu)
		asking->cpu = asking->cpu ? OPDB_ALL : cpu;
	if (op_table_find(&asking->hosts, &host))
		return 0;
	return op_table_get(&asking->hosts, &host) ? op_vec_push(&asking->answer->hosts, host)
						   : -ENOMEM;
}

static void take_total(void *arg, struct op_cursor *row)
{
	struct asking *asking = arg;
	struct fleet_lookup *lookup = &asking->lookup;
	struct total total = { .set = fleet_get(row, 8) };
	const uint64_t event = fleet_get(row, 8);
	struct group group;

	total.event = event ? fleet_want(lookup, &lookup->events, event) : OPDB_ALL;
	total.cause = fleet_get_string(lookup, row);
	total.count = fleet_get(row, 8);
	total.start = fleet_get(row, 8);
	total.end = fleet_get(row, 8);

	const uint32_t host = fleet_get_string(lookup, row);

	group.id = fleet_get(row, 8);
	group.name = fleet_get_string(lookup, row);

	const uint32_t cpu = fleet_get_string(lookup, row);

	asking->scope.start = OP_MIN(asking->scope.start, total.start);
	asking->scope.end = OP_MAX(asking->scope.end, total.end);
	lookup->failed |= op_vec_push(&asking->totals, total) < 0;
	if (event || total.cause)
		return;
	asking->answer->seconds += (double)total.count / 1e6;
	lookup->failed |= note_host(asking, host, group, cpu) < 0;
}

static int ask_windows(struct asking *asking, struct op_error *err)
{
	OP_AUTO(op_buf_free) struct op_buf sql = { 0 };

	fleet_sql_windows(&sql, asking->question);
	if (fleet_each_row(&asking->lookup, &sql, take_total, asking, err) < 0)
		return op_failure(err->code);
	if (asking->totals.count)
		asking->reader->reach = (struct opdb_reach){ .oldest = asking->scope.start,
							     .newest = asking->scope.end };
	return 0;
}

static int choose_event(struct fleet_scope *scope, uint64_t id, const char *name, bool is_net)
{
	if (!is_net)
		return op_vec_push(&scope->events, id);
	op_vec_each(chosen, &scope->net_names)
		if (strcmp(*chosen, name) == 0)
			return 0;
	return op_vec_push(&scope->net_names, name);
}

static int choose_events(struct asking *asking, struct op_error *err)
{
	const struct fleet_question *question = asking->question;
	const struct opdb_catalog *catalog = &asking->reader->catalog;

	if (fleet_look_up_events(&asking->lookup, err) < 0)
		return op_failure(err->code);
	if (opdb_count_of(catalog, OPDB_EVENTS) > MAX_EVENTS)
		return op_fail(err, E2BIG,
			       "the hosts have over %d different events; choose fewer with host: "
			       "or label:",
			       MAX_EVENTS);
	asking->scope.has_all_events = true;
	op_table_each(struct fleet_known, known, &asking->lookup.events) {
		const struct opdb_event *event = opdb_event(catalog, known->index);
		const char *name = opdb_text(catalog, event->name);

		if (question->wants_event && !question->wants_event(question->arg, name))
			asking->scope.has_all_events = false;
		else if (choose_event(&asking->scope, known->id, name,
				      event->flags & OPDB_EVENT_NET) < 0)
			return op_nomem(err);
	}
	return 0;
}

/* Equal contexts of different groups stay apart. Gives its id, or -ENOMEM. */
static int find_context(struct asking *asking, const struct context *key)
{
	struct context *context = op_table_find(&asking->contexts, key);

	if (context)
		return (int)context->id;

	const int id = opdb_catalog_append(&asking->reader->catalog, OPDB_CONTEXTS, &key->stored);

	context = op_table_get(&asking->contexts, key);
	if (id < 0 || !context || op_vec_push(&asking->answer->groups, key->group) < 0)
		return -ENOMEM;
	context->id = (uint32_t)id;
	return id;
}

static int get_context(struct asking *asking, struct op_cursor *row)
{
	struct fleet_lookup *lookup = &asking->lookup;
	const struct group *group =
		op_table_find(&asking->groups, &(uint64_t){ fleet_get(row, 8) });
	struct context key = { .group = group ? group->name : 0 };
	const int app = (int)fleet_get_string(lookup, row)
				?: op_pool_add(&asking->reader->catalog.strings, OPDB_UNKNOWN);

	key.stored.app = (uint32_t)app;
	key.stored.thread = fleet_get_string(lookup, row);
	key.stored.cgroup = fleet_get_string(lookup, row);
	key.stored.tgid = (uint32_t)fleet_get(row, 4);
	key.stored.tid = (uint32_t)fleet_get(row, 4);
	key.stored.cpu = (uint32_t)fleet_get(row, 4);
	return app < 0 ? app : find_context(asking, &key);
}

static void take_count(void *arg, struct op_cursor *row)
{
	struct asking *asking = arg;
	struct fleet_lookup *lookup = &asking->lookup;
	const struct fleet_known *event =
		op_table_find(&lookup->events, &(uint64_t){ fleet_get(row, 8) });
	const int context = get_context(asking, row);
	struct opdb_count count = { .context = (uint32_t)context };

	count.image = fleet_want(lookup, &lookup->symbols, fleet_get(row, 8));
	count.callers = fleet_want(lookup, &lookup->stacks, fleet_get(row, 8));
	count.samples = fleet_get(row, 8);
	count.weight = fleet_get(row, 8);
	/* Its first window may have come since the windows were summed up. */
	if (!event)
		return;
	count.event = event->index;
	lookup->failed |= context < 0 || op_vec_push(&asking->counts, count) < 0;
}

static int compare_counts(const void *a, const void *b)
{
	const struct opdb_count *x = a, *y = b;

	return OP_COMPARE(x->event, y->event) ?: OP_COMPARE(x->image, y->image)
		       ?: OP_COMPARE(x->offset, y->offset);
}

static int ask_counts(struct asking *asking, struct op_error *err)
{
	struct fleet_lookup *lookup = &asking->lookup;
	OP_AUTO(op_buf_free) struct op_buf sql = { 0 };

	if (asking->scope.events.count || asking->scope.net_names.count) {
		fleet_sql_counts(&sql, asking->question, &asking->scope);
		if (fleet_each_row(lookup, &sql, take_count, asking, err) < 0)
			return op_failure(err->code);
	}
	if (fleet_look_up_code(lookup, err) < 0)
		return op_failure(err->code);
	op_vec_each(count, &asking->counts) {
		const struct fleet_known *symbol = fleet_known(&lookup->symbols, count->image);

		count->image = symbol->index;
		count->offset = symbol->offset;
		count->callers = fleet_known(&lookup->stacks, count->callers)->index;
	}
	op_vec_sort(&asking->counts, compare_counts);
	asking->answer->nr_counts = asking->counts.count;
	return 0;
}

static uint32_t event_of(const struct asking *asking, const struct total *total)
{
	return total->event == OPDB_ALL ? OPDB_ALL
					: fleet_known(&asking->lookup.events, total->event)->index;
}

/* All the counts of an event go with the first set that has it. They are taken off the list. */
static int hold_counts(struct asking *asking, uint32_t event, size_t *first_of)
{
	const struct opdb_count *counts = asking->counts.at;

	for (size_t *at = &first_of[event];
	     *at < asking->counts.count && counts[*at].event == event; ++*at)
		if (opdb_hold_count(asking->reader, &counts[*at]) < 0)
			return -ENOMEM;
	return 0;
}

static int hold_set(struct asking *asking, const struct total *first, const struct total *end,
		    size_t *first_of)
{
	struct opdb_reader *reader = asking->reader;
	uint64_t from = UINT64_MAX, to = 0;

	for (const struct total *total = first; total < end; total++) {
		const struct opdb_loss loss = { event_of(asking, total), total->cause,
						total->count };

		from = OP_MIN(from, total->start);
		to = OP_MAX(to, total->end);
		if (loss.cause && op_vec_push(&reader->losses, loss) < 0)
			return -ENOMEM;
	}
	if (opdb_hold_commit(reader, from, to) < 0)
		return -ENOMEM;
	for (const struct total *total = first; total < end; total++) {
		const uint32_t event = event_of(asking, total);

		if (!total->cause && event != OPDB_ALL &&
		    (opdb_hold_total(reader, event, total->count) < 0 ||
		     hold_counts(asking, event, first_of) < 0))
			return -ENOMEM;
	}
	return 0;
}

static int hold_sets(struct asking *asking)
{
	const struct total *totals = asking->totals.at;
	OP_AUTO_FREE size_t *first_of =
		calloc(opdb_count_of(&asking->reader->catalog, OPDB_EVENTS) + 1, sizeof(size_t));

	if (!first_of)
		return -ENOMEM;
	for (size_t i = asking->counts.count; i--;)
		first_of[asking->counts.at[i].event] = i;
	for (size_t first = 0, end = 0; first < asking->totals.count; first = end) {
		while (end < asking->totals.count && totals[end].set == totals[first].set)
			end++;
		if (hold_set(asking, totals + first, totals + end, first_of) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int hold_cpu(const struct asking *asking)
{
	struct opdb_catalog *catalog = &asking->reader->catalog;
	const int key = op_pool_add(&catalog->strings, op_fact_keys[OP_FACT_CPU]);
	const int value = asking->cpu == OPDB_ALL ? op_pool_add(&catalog->strings, SEVERAL_CPUS)
						  : (int)asking->cpu;

	if (key < 0 || value < 0)
		return -ENOMEM;
	return opdb_catalog_add(catalog, OPDB_FACTS,
				&(struct opdb_fact){ (uint32_t)key, (uint32_t)value });
}

int fleet_ask(struct fleet_client *client, const struct fleet_question *question,
	      struct opdb_reader *reader, struct fleet_answer *answer, struct op_error *err)
{
	OP_AUTO(free_asking)
	struct asking asking = {
		.question = question,
		.answer = answer,
		.reader = reader,
		.scope.start = UINT64_MAX,
		.hosts = OP_SET(uint32_t),
		.groups = OP_MAP(struct group, name),
		.contexts = OP_MAP(struct context, id),
	};

	fleet_lookup_init(&asking.lookup, client, reader);
	if (ask_windows(&asking, err) < 0 || choose_events(&asking, err) < 0 ||
	    ask_counts(&asking, err) < 0)
		return op_failure(err->code);
	return hold_sets(&asking) < 0 || hold_cpu(&asking) < 0 ? op_nomem(err) : 0;
}
