/*
 *	args = [word { "," word }]
 *	word = "from=" time | "to=" time | "delta" | "min=" SIZE | "count=" N | "pool=" NAME
 *	time = ["start"] ["+"] DURATION | ["end"] "-" DURATION | DURATION "ago" | "start" | "end"
 */
#include "query.h"

#include <strings.h>

#include <opscope/text.h>

#include "units.h"

/* Moves *@text past @word and any blanks, if it begins so. */
static bool skip(char **text, const char *word)
{
	if (strncasecmp(*text, word, strlen(word)) != 0)
		return false;
	*text = op_trim(*text + strlen(word));
	return true;
}

static bool parse_moment(char *text, struct mem_moment *moment)
{
	char *ago = strcasestr(text, "ago");
	const bool has_start = skip(&text, "start");
	const bool has_end = !has_start && (skip(&text, "end") || skip(&text, "now"));

	*moment = (struct mem_moment){ .is_from_end = has_end };
	if (has_start || has_end)
		return !*text || (skip(&text, has_end ? "-" : "+") &&
				  mem_parse_duration(text, &moment->offset));
	if (ago && !ago[strlen("ago")])
		*ago = '\0';
	moment->is_from_end = (ago && !*ago) || skip(&text, "-");
	if (!moment->is_from_end)
		skip(&text, "+");
	return mem_parse_duration(text, &moment->offset);
}

static int take_moment(struct mem_moment *moment, const char *value, struct op_error *err)
{
	char text[64];

	if (op_copy_text(text, sizeof(text), value) && parse_moment(text, moment))
		return 0;
	return op_fail(err, EINVAL,
		       "'%.40s' is no time; write 30s for after the start, -5m for before the end, "
		       "start or end",
		       value);
}

static bool is(const char *name, const char *one, const char *other)
{
	return strcasecmp(name, one) == 0 || strcasecmp(name, other) == 0;
}

static int take_word(struct mem_query *query, char *rest, struct op_error *err)
{
	const char *name = op_trim(strsep(&rest, "=")), *value = rest ? op_trim(rest) : "";

	if (!*name && !rest)
		return 0;
	if (is(name, "from", "since") || strcasecmp(name, "delta") == 0) {
		query->is_delta = true;
		return take_moment(&query->from, rest || !is(name, "delta", "") ? value : "start",
				   err);
	}
	if (is(name, "to", "until") || strcasecmp(name, "at") == 0)
		return take_moment(&query->to, value, err);
	if (is(name, "min", "bytes"))
		return mem_parse_size(value, &query->min_bytes)
			       ? 0
			       : op_fail(err, EINVAL, "'%.40s' is no size; write min=64k", value);
	if (is(name, "count", "threshold"))
		return op_parse_uint(value, &query->min_count)
			       ? 0
			       : op_fail(err, EINVAL, "'%.40s' is no count; write count=100",
					 value);
	if (strcasecmp(name, "pool") == 0)
		return *value && op_copy_text(query->pool, sizeof(query->pool), value)
			       ? 0
			       : op_fail(err, EINVAL, "'%.40s' is no pool; write pool=heap", value);
	return op_fail(err, EINVAL, "there is no argument '%.40s'; it takes " MEM_ARGUMENTS, name);
}

int mem_query_parse(struct mem_query *query, const char *args, struct op_error *err)
{
	OP_AUTO_FREE char *copy = strdup(args);

	*query = (struct mem_query){ .to.is_from_end = true };
	if (!copy)
		return op_nomem(err);
	for (char *rest = copy; rest;)
		if (take_word(query, strsep(&rest, ","), err) < 0)
			return op_failure(err->code);
	return 0;
}
