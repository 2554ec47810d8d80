#include "view.h"

#include "gather.h"

const struct opd_ext_view *const ibs_views[] = {
	&ibs_memory_view, &ibs_branches_view, &ibs_frontend_view, &ibs_sharing_view, NULL,
};

static const struct opd_field code_columns[] = {
	{ "symbol", OPD_TEXT, NULL },
	{ "image", OPD_TEXT, "path" },
	{ "source", OPD_TEXT, NULL },
	{ "address", OPD_UINT, "address" },
};

static size_t nr_code_columns(const struct opd_report *report)
{
	return report->grain == OPD_BY_SYMBOL ? 2 : report->grain == OPD_BY_LINE ? 3 : 4;
}

void ibs_places_free(struct ibs_places *places)
{
	op_table_free(&places->table);
}

struct ibs_place *ibs_place_at(struct ibs_places *places, uint64_t site)
{
	struct opd_frame frame = { .size = sizeof(frame) };

	if (places->report->describe(places->report, site, &frame, places->err) < 0)
		return NULL;

	struct ibs_place *place = op_table_get(&places->table, &frame.place);

	if (!place)
		(void)op_nomem(places->err);
	else if (!place->frame.size)
		place->frame = frame;
	return place;
}

static int add_count(void *arg, const struct opd_report_count *count)
{
	struct ibs_places *places = arg;
	struct ibs_place *place = ibs_place_at(places, count->site);

	if (!place)
		return op_failure(places->err->code);
	place->samples[places->event] += count->samples;
	place->weight[places->event] += count->weight;
	return 0;
}

int ibs_places_count(struct ibs_places *places, const char *const *events, size_t nr_events)
{
	struct opd_report *report = places->report;

	for (size_t i = 0; i < nr_events; i++) {
		places->event = i;
		places->is_recorded[i] = report->has(report, events[i]);
		if (places->is_recorded[i] &&
		    report->each_count(report, events[i], add_count, places, places->err) < 0)
			return op_failure(places->err->code);
	}
	return 0;
}

int ibs_view_require(struct opd_report *report, enum ibs_unit unit, const char *const *names,
		     size_t nr_names, struct op_error *err)
{
	const char *kind = unit == IBS_OP ? "op" : "fetch";

	for (size_t i = 0; i < nr_names; i++)
		if (report->has(report, names[i]))
			return 0;
	return op_fail(
		err, ENODATA,
		"the profile lacks the IBS %s data for it, such as %s; on an AMD CPU, record "
		"with 'operf -x ibs COMMAND', or run opimport after "
		"'perf record -a -R -e ibs_%s//'",
		kind, names[0], kind);
}

static int by_cost(const void *left, const void *right)
{
	const struct ibs_place *a = left, *b = right;

	return OP_COMPARE(b->cost, a->cost) ?: OP_COMPARE(b->size, a->size) ?:
	       strcmp(a->frame.image, b->frame.image) ?:
	       OP_COMPARE(a->frame.address, b->frame.address);
}

void ibs_places_rank(struct ibs_places *places)
{
	op_table_each(struct ibs_place, place, &places->table)
		places->total_cost += place->cost;
	if (places->table.count)
		qsort(places->table.entries, places->table.count, sizeof(struct ibs_place),
		      by_cost);
}

union opd_value ibs_samples(const struct ibs_places *places, const struct ibs_place *place,
			    size_t event)
{
	return places->is_recorded[event] ? (union opd_value){ .u = place->samples[event] }
					  : OPD_NO_VALUE;
}

union opd_value ibs_mean(uint64_t sum, uint64_t samples)
{
	return samples ? (union opd_value){ .u = (sum + samples / 2) / samples } : OPD_NO_VALUE;
}

union opd_value ibs_percent(uint64_t part, uint64_t whole)
{
	if (!whole)
		return OPD_NO_VALUE;
	return (union opd_value){ .real = 100 * (double)part / (double)whole };
}

int ibs_view_columns(struct opd_report *report, const struct opd_field *columns, size_t count,
		     struct op_error *err)
{
	struct opd_field all[OPD_MAX_FIELDS];

	memcpy(all, columns, count * sizeof(*all));
	memcpy(all + count, code_columns, sizeof(code_columns));
	return report->set_columns(report, all, count + nr_code_columns(report), err);
}

int ibs_view_row(struct opd_report *report, const union opd_value *values, size_t count,
		 const struct opd_frame *code, struct op_error *err)
{
	union opd_value all[OPD_MAX_FIELDS];

	memcpy(all, values, count * sizeof(*all));
	all[count++].text = code->label;
	all[count++].text = code->image;
	all[count++].text = code->source ?: "";
	all[count].u = code->address;
	return report->add_row(report, all, err);
}

int ibs_view_each_row(struct opd_report *report, const char *table, const struct opd_field *fields,
		      size_t nr_fields, int (*visit)(void *arg, const union opd_value *values),
		      void *arg, struct op_error *err)
{
	const char *names[OPD_MAX_FIELDS + 2] = { 0 };
	const struct opd_table expected = { sizeof(expected), OPD_GAUGES, table, .fields = fields,
					    .nr_fields = nr_fields };

	for (size_t i = 0; i < nr_fields; i++)
		names[i] = fields[i].name;
	names[nr_fields] = "time";
	return report->expect(report, &expected, err)
		       ?: report->each_row(report, table, names, visit, arg, err);
}

int ibs_view_wants(struct opd_report *report, const char *word, struct op_error *err)
{
	if (*report->args && strcmp(report->args, word) != 0)
		return op_fail(err, EINVAL, "'%s' is not an argument of it; the only one is '%s'",
			       report->args, word);
	return *report->args != '\0';
}
