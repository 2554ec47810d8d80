#include "libop/log.h"

#include <opscope/text.h>

static void put_line(FILE *out, const char *lead, const char *label, const char *text)
{
	flockfile(out);
	fprintf(out, "%s%s%s", lead, label, *label ? ": " : "");
	op_put_printable(out, text);
	fputc('\n', out);
	fflush(out);
	funlockfile(out);
}

static void write_out(const struct op_log *log, FILE *reply, const char *fmt, va_list args)
{
	char text[2048];

	vsnprintf(text, sizeof(text), fmt, args);
	if (log->terminal)
		put_line(log->terminal, log->clear_line ? "\r\033[K" : "", log->program, text);
	if (reply)
		put_line(reply, "", "", text);
	if (log->file) {
		time_t now = time(NULL);
		char date[32];
		struct tm tm;

		strftime(date, sizeof(date), "%F %T ", localtime_r(&now, &tm));
		put_line(log->file, date, "", text);
	}
}

void op_notice(const struct op_log *log, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	write_out(log, log->reply, fmt, args);
	va_end(args);
}

void op_log_detail(const struct op_log *log, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	write_out(log, NULL, fmt, args);
	va_end(args);
}

static const struct {
	const char *name;
	unsigned int topics;
} topic_names[] = {
	{ "all", ~0U },
	{ "sfile", OP_TOPIC_SFILE },
	{ "arcs", OP_TOPIC_ARCS },
	{ "samples", OP_TOPIC_SAMPLES },
	{ "module", OP_TOPIC_MODULE },
	{ "misc", OP_TOPIC_MISC },
	{ "ext", OP_TOPIC_EXT },
	/* As operf and the report tools spell them. */
	{ "debug", OP_TOPIC_MISC },
	{ "record", OP_TOPIC_SAMPLES },
	{ "convert", OP_TOPIC_SFILE },
	{ "bfd", OP_TOPIC_MODULE },
	{ "level1", OP_TOPIC_MISC },
	{ "stats", OP_TOPIC_MISC },
	{ "xml", OP_TOPIC_MISC },
};

int op_parse_topics(const char *list, unsigned int *topics, struct op_error *err)
{
	while (*list) {
		size_t size = strcspn(list, ","), i = 0;

		while (i < OP_COUNT_OF(topic_names) &&
		       (strncasecmp(list, topic_names[i].name, size) != 0 ||
			topic_names[i].name[size]))
			i++;
		if (i == OP_COUNT_OF(topic_names))
			return op_fail(err, EINVAL,
				       "unknown --verbose topic '%.*s'; choose from all, sfile, "
				       "arcs, samples, module, misc and ext",
				       (int)size, list);
		*topics |= topic_names[i].topics;
		list += size + (list[size] == ',');
	}
	return 0;
}
