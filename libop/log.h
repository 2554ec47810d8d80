/* Notices for people. Libraries are handed a log and never choose a stream themselves. */
#ifndef LIBOP_LOG_H
#define LIBOP_LOG_H

#include <opscope/base.h>
#include <opscope/error.h>

/* What --verbose can ask for. */
enum op_topic {
	OP_TOPIC_SFILE = 1 << 0,
	OP_TOPIC_ARCS = 1 << 1,
	OP_TOPIC_SAMPLES = 1 << 2,
	OP_TOPIC_MODULE = 1 << 3,
	OP_TOPIC_MISC = 1 << 4,
	OP_TOPIC_EXT = 1 << 5,
};

/* Any stream may be NULL. A second thread takes its own copy of the struct. */
struct op_log {
	const char *program;
	FILE *terminal;	 /* gets "program: text" */
	FILE *file;	 /* gets "date text" */
	FILE *reply;	 /* gets notices alone, bare: they go back to whoever made a request */
	bool clear_line; /* the terminal may be showing a progress line */
	unsigned int topics;
};

/* One line, without its newline. Control characters are made harmless. */
OP_PRINTF(2, 3) void op_notice(const struct op_log *log, const char *fmt, ...);
OP_PRINTF(2, 3) void op_log_detail(const struct op_log *log, const char *fmt, ...);

#define op_debug(log, topic, ...)                        \
	do {                                             \
		if ((log)->topics & (topic))             \
			op_log_detail(log, __VA_ARGS__); \
	} while (0)

/* Adds the topics in a comma list; every command's spellings are understood. */
int op_parse_topics(const char *list, unsigned int *topics, struct op_error *err);

#endif
