/*
 * A feature that no report knows, to be drawn by its roles alone. It imports "disks\n", and then:
 *
 *	submits|requests|notes START END TID CORRELATION NUMBER WORD	a span of process 1
 *	depths TIME 0 0 0 NUMBER WORD					a gauge
 *
 * DISK_ROLE gives the name of a request another pattern.
 */
#include <stdio.h>
#include <stdlib.h>

#include <opscope/base.h>
#include <opscope/ext.h>

#define MAGIC "disks\n"
#define DAY (86400 * OP_SEC) /* by which the wall clock is ahead */

static const struct opd_field fields[] = { { "size", OPD_UINT, "bytes" },
					   { "what", OPD_TEXT, NULL } };

static const struct opd_role submit_roles[] = {
	{ OPD_ROLE_LANE, "disk calls" },
	{ OPD_ROLE_CAUSE, NULL },
	{ 0 },
};

static struct opd_role request_roles[] = {
	{ OPD_ROLE_NAME, "transfer" },
	{ OPD_ROLE_QUEUE, "disk {what}" },
	{ OPD_ROLE_EFFECT, NULL },
	{ 0 },
};

static const struct opd_role depth_roles[] = {
	{ OPD_ROLE_NAME, "queued on {what}" },
	{ OPD_ROLE_LEVEL, "size" },
	{ 0 },
};

static const struct opd_table tables[] = {
	{ sizeof(*tables), OPD_SPANS, "submits", "Calls", fields, 2, .roles = submit_roles },
	{ sizeof(*tables), OPD_SPANS, "requests", "Work", fields, 2, .roles = request_roles },
	{ sizeof(*tables), OPD_SPANS, "notes", "No roles", fields, 2, .roles = NULL },
	{ sizeof(*tables), OPD_GAUGES, "depths", "Levels", fields, 2, .keys = 2,
	  .roles = depth_roles },
};

static int disk_init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	(void)args;
	*state = host;
	request_roles[0].text = getenv("DISK_ROLE") ?: request_roles[0].text;
	for (size_t i = 0; i < OP_COUNT_OF(tables); i++)
		if (host->declare_table(host, &tables[i], err) < 0)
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
	return strtoull(strsep(rest, " ") ?: "", NULL, 10);
}

static void emit(struct opd_host *host, int table, char *rest)
{
	struct opd_span span = { .size = sizeof(span), .pid = 1 };
	union opd_value cells[2];

	span.start = next_number(&rest);
	span.end = next_number(&rest);
	span.tid = (uint32_t)next_number(&rest);
	span.correlation = next_number(&rest);
	cells[0].u = next_number(&rest);
	cells[1].text = strsep(&rest, "\n");
	host->pair_clocks(host, span.start, span.start + DAY);
	if (tables[table].kind == OPD_SPANS)
		host->emit_span(host, table, &span, cells);
	else
		host->emit_gauge(host, table, span.start, cells);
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

		for (int i = 0; i < (int)OP_COUNT_OF(tables); i++)
			if (strcmp(name, tables[i].name) == 0)
				emit(state, i, rest);
	}
	fclose(file);
	return 0;
}

static const struct opd_ext_import_handlers import = { sizeof(import), recognise,
						       .read = read_rows };
static const struct opd_ext_handlers handlers = { sizeof(handlers), disk_init,
						  .ext_import = &import };

const struct opd_ext_options opd_ext_feature = {
	sizeof(opd_ext_feature),
	"disk_plugin",
	"Disk requests from a text",
	.handlers = &handlers,
};
