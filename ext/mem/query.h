/* What follows a view's name: which times, and which rows. */
#ifndef EXT_MEM_QUERY_H
#define EXT_MEM_QUERY_H

#include <opscope/ext.h>

#define MEM_ARGUMENTS "from=TIME,to=TIME,min=SIZE,count=N,pool=NAME"

struct mem_moment {
	uint64_t offset;
	bool is_from_end;
};

struct mem_query {
	struct mem_moment from, to;
	bool is_delta; /* from= was given */
	uint64_t min_bytes, min_count;
	char pool[64]; /* "" for all */
};

int mem_query_parse(struct mem_query *query, const char *args, struct op_error *err);

#endif
