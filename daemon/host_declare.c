#include "daemon/host_declare.h"

#include <opscope/text.h>

#include "daemon/sampling.h"

#define MAX_COUNTERS 4096
#define MAX_EXT_SIZE ((size_t)64 << 10)
#define MAX_SOURCES 64

static const struct opd_field span_fields[] = {
	{ "start", OPD_UINT, "ns" }, { "end", OPD_UINT, "ns" },		{ "pid", OPD_UINT, NULL },
	{ "tid", OPD_UINT, NULL },   { "correlation", OPD_UINT, NULL },
};

static const struct opd_field gauge_fields[] = { { "time", OPD_UINT, "ns" } };

_Static_assert(OP_COUNT_OF(span_fields) == OPD_NR_SPAN_CELLS &&
		       OP_COUNT_OF(gauge_fields) == OPD_NR_GAUGE_CELLS,
	       "rows begin with these");

static int fail_as_late(const char *function, struct op_error *err)
{
	return op_fail(err, EINVAL, "%s can only be called from ext_init", function);
}

int opd_host_declare_event(struct opd_host *host, unsigned int counter, uint64_t period,
			   struct op_error *err)
{
	const struct opd_feature_counter undeclared = { .event = OPD_UNDECLARED };
	struct opd_feature *feature = opd_feature_of(host);

	if (counter >= MAX_COUNTERS)
		return op_fail(err, EINVAL, "counter %u is past the limit of %u", counter,
			       MAX_COUNTERS);
	while (feature->counters.count <= counter)
		if (op_vec_push(&feature->counters, undeclared) < 0)
			return op_nomem(err);
	feature->counters.at[counter].is_declared = true;
	feature->counters.at[counter].period = period;
	return feature->is_ready ? opd_feature_publish(feature, err) : 0;
}

int opd_host_declare_transient(struct opd_host *host, size_t ext_size, struct op_error *err)
{
	struct opd_feature *feature = opd_feature_of(host);

	if (feature->is_ready)
		return fail_as_late("declare_transient", err);
	if (ext_size > MAX_EXT_SIZE)
		return op_fail(err, EINVAL, "a transient's part is limited to %zu bytes",
			       MAX_EXT_SIZE);
	free(feature->ext);
	feature->ext = ext_size ? malloc(ext_size) : NULL;
	feature->ext_size = ext_size;
	return ext_size && !feature->ext ? op_nomem(err) : 0;
}

static bool is_new_name(const struct opd_field *fields, size_t count, const char *name)
{
	for (size_t i = 0; name && i < count; i++)
		if (strcmp(fields[i].name, name) == 0)
			return false;
	return name && *name != '@';
}

static bool describe_table(struct op_buf *text, const struct opd_table *table)
{
	const bool is_spans = table->kind == OPD_SPANS;
	const struct opd_field *given = is_spans ? span_fields : gauge_fields;
	const size_t nr_given = is_spans ? OP_COUNT_OF(span_fields) : OP_COUNT_OF(gauge_fields);

	if (!table->name || !*table->name || table->nr_fields > OPD_MAX_FIELDS ||
	    (!is_spans && table->kind != OPD_GAUGES))
		return false;
	for (size_t i = 0; i < nr_given; i++)
		opdb_fields_describe(text, &given[i], OPDB_LEVEL);
	for (size_t i = 0; i < table->nr_fields; i++) {
		const struct opd_field *field = &table->fields[i];
		const enum opdb_role role = table->keys >> i & 1     ? OPDB_KEY
					    : table->deltas >> i & 1 ? OPDB_DELTA
								     : OPDB_LEVEL;

		if (!is_new_name(given, nr_given, field->name) ||
		    !is_new_name(table->fields, i, field->name) ||
		    !opdb_fields_describe(text, field, role))
			return false;
	}
	return true;
}

int opd_host_declare_table(struct opd_host *host, const struct opd_table *theirs,
			   struct op_error *err)
{
	struct opd_feature *feature = opd_feature_of(host);
	OP_AUTO(op_buf_free) struct op_buf text = { 0 };
	struct opd_table table;

	if (op_adopt(&table, sizeof(table), theirs, "table", err) < 0)
		return op_failure(err->code);
	if (!describe_table(&text, &table))
		return op_fail(err, EINVAL,
			       "a table needs a name, a kind, and at most %d fields, each with a "
			       "type and a name of its own on one line",
			       OPD_MAX_FIELDS);
	for (const struct opd_role *role = table.roles; role && role->kind; role++)
		if (!opdb_fields_describe_role(&text, role))
			return op_fail(err, EINVAL, "a role of table %s is not on one line",
				       table.name);
	op_put_bytes(&text, "", 1);
	if (text.failed || op_vec_reserve(&feature->tables, 1) < 0)
		return op_nomem(err);

	struct opd_feature_table *kept = &feature->tables.at[feature->tables.count];
	const char *fields = (const char *)text.bytes;
	int id = opd_tally_table(feature->all->tally, &table, feature->code->name, fields);

	if (id < 0)
		return op_nomem(err);
	if (opdb_fields_parse(&kept->fields, fields) < 0) {
		opdb_fields_free(&kept->fields);
		return op_nomem(err);
	}
	if (opdb_fields_check_roles(&kept->fields, err) < 0) {
		opdb_fields_free(&kept->fields);
		return op_fail_within(err, "table %s", table.name);
	}
	kept->id = (uint32_t)id;
	return (int)feature->tables.count++;
}

/* As op_adopt(), for the kernel's struct, whose size comes second. */
static int adopt_attr(struct perf_event_attr *ours, const struct perf_event_attr *theirs,
		      struct op_error *err)
{
	if (!theirs || theirs->size < PERF_ATTR_SIZE_VER0)
		return op_fail(err, EINVAL, "a source needs a perf_event_attr with its size set");
	for (size_t i = sizeof(*ours); i < theirs->size; i++)
		if (((const char *)theirs)[i])
			return op_fail(err, ENOTSUP, "a source's attributes need a newer opscope");
	memcpy(ours, theirs, OP_MIN(sizeof(*ours), theirs->size));
	return 0;
}

static int adopt_source(const struct opd_feature *feature, struct opd_feature_source *kept,
			const struct opd_source *theirs, struct op_error *err)
{
	const unsigned int flags = OPD_SOURCE_DATA_MAPS | OPD_SOURCE_NO_STACKS | OPD_SOURCE_EXACT |
				   OPD_SOURCE_WHOLE_MACHINE | OPD_SOURCE_KERNEL_STACK |
				   OPD_SOURCE_BUSY;
	struct opd_source source;

	*kept = (struct opd_feature_source){ 0 };
	if (op_adopt(&source, sizeof(source), theirs, "source", err) < 0 ||
	    adopt_attr(&kept->attr, source.attr, err) < 0)
		return op_failure(err->code);
	if (source.flags & ~flags)
		return op_fail(err, ENOTSUP, "a source's flags need a newer opscope");
	op_copy_text(kept->name, sizeof(kept->name), source.name ?: feature->code->name);
	op_copy_text(kept->pmu, sizeof(kept->pmu), source.pmu ?: "");
	if (!op_copy_text(kept->filter, sizeof(kept->filter), source.filter ?: ""))
		return op_fail(err, EINVAL, "a source's filter is limited to %zu bytes",
			       sizeof(kept->filter) - 1);
	kept->flags = source.flags;
	return 0;
}

int opd_host_add_source(struct opd_host *host, const struct opd_source *theirs,
			struct op_error *err)
{
	struct opd_feature *feature = opd_feature_of(host);
	struct opd_feature_source kept;

	if (feature->is_ready)
		return fail_as_late("add_source", err);
	if (feature->sources.count == MAX_SOURCES)
		return op_fail(err, EINVAL, "a feature can have at most %d sources", MAX_SOURCES);
	if (adopt_source(feature, &kept, theirs, err) < 0)
		return op_failure(err->code);
	if (op_vec_push(&feature->sources, kept) < 0)
		return op_nomem(err);
	/* It takes a while, and is better done before the records come. */
	if ((kept.flags & OPD_SOURCE_KERNEL_STACK) && feature->all->sampling)
		opd_kernel_find_scheduler(&feature->all->tasks->images->kernel);
	return (int)feature->sources.count - 1;
}

int opd_host_try_source(struct opd_host *host, const struct opd_source *theirs,
			struct op_error *err)
{
	const struct opd_feature *feature = opd_feature_of(host);
	struct opd_feature_source kept;

	if (adopt_source(feature, &kept, theirs, err) < 0)
		return op_failure(err->code);
	return feature->all->sampling ? opd_sampling_try_source(feature->all->sampling, &kept, err)
				      : 0;
}
