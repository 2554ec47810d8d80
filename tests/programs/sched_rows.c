/*
 * A plug-in that fills the sched feature's tables from a file: "rows\n", and then a line for each
 * row, with its table's name and its cells. "-" is an empty cell, and a site is "outer;inner".
 * "many N" makes N swaps that are a little out of order.
 */
#include <stdlib.h>

#include "../../ext/sched/tables.h"

#define MAGIC "rows\n"

static int rows_init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	(void)args;
	*state = host;
	for (size_t i = 0; i < SCHED_NR_TABLES; i++)
		if (host->declare_table(host, &sched_tables[i], err) < 0)
			return op_failure(err->code);
	return 0;
}

static bool recognise(const char *path, const void *head, size_t head_size)
{
	(void)path;
	return head_size >= strlen(MAGIC) && memcmp(head, MAGIC, strlen(MAGIC)) == 0;
}

static uint64_t next_number(char **rest)
{
	return strtoull(strsep(rest, " \n") ?: "", NULL, 0);
}

static union opd_value next_cell(struct opd_host *host, enum opd_type type, char **rest)
{
	if (type == OPD_UINT)
		return (union opd_value){ .u = next_number(rest) };

	char *word = strsep(rest, " \n");
	const bool is_empty = !word || strcmp(word, "-") == 0;
	uint32_t site = 0;

	if (type == OPD_TEXT)
		return (union opd_value){ .text = is_empty ? "" : word };
	while (!is_empty && word)
		site = host->hold_named_site(host, site, "/app", strsep(&word, ";"));
	return (union opd_value){ .u = site };
}

static void emit(struct opd_host *host, int number, char *rest)
{
	const struct opd_table *table = &sched_tables[number];
	struct opd_span span = { .size = sizeof(span), .start = next_number(&rest) };
	union opd_value cells[OPD_MAX_FIELDS];

	if (table->kind == OPD_SPANS) {
		span.end = next_number(&rest);
		span.pid = (uint32_t)next_number(&rest);
		span.tid = (uint32_t)next_number(&rest);
	}
	for (size_t i = 0; i < table->nr_fields; i++)
		cells[i] = next_cell(host, table->fields[i].type, &rest);
	if (table->kind == OPD_SPANS)
		host->emit_span(host, number, &span, cells);
	else
		host->emit_gauge(host, number, span.start, cells);
}

static void emit_many(struct opd_host *host, uint64_t count)
{
	char line[64];

	for (unsigned long long i = 0; i < count; i++) {
		snprintf(line, sizeof(line), "%llu %llu 1 1 0 blocked", 1000 + (i ^ 21),
			 1001 + (i ^ 21));
		emit(host, SCHED_SWAPS, line);
	}
}

static int read_rows(void *state, const char *path, struct op_error *err)
{
	FILE *file = fopen(path, "re");
	char line[512];

	if (!file)
		return op_fail(err, errno, "cannot read %s", path);
	while (fgets(line, sizeof(line), file)) {
		char *rest = line;
		const char *name = strsep(&rest, " ");

		if (strcmp(name, "many") == 0)
			emit_many(state, next_number(&rest));
		for (int i = 0; i < SCHED_NR_TABLES; i++)
			if (strcmp(name, sched_tables[i].name + strlen("sched-")) == 0)
				emit(state, i, rest);
	}
	fclose(file);
	return 0;
}

static const struct opd_ext_import_handlers import = { sizeof(import), recognise,
						       .read = read_rows };
static const struct opd_ext_handlers handlers = { sizeof(handlers), rows_init,
						  .ext_import = &import };

const struct opd_ext_options opd_ext_feature = {
	sizeof(opd_ext_feature),
	"sched_rows",
	"Scheduling data from a text",
	.handlers = &handlers,
};
