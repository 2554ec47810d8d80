/*
 *	args = [word { ("," | ":" | "+") word }]
 *	word = "lossless" | "kinds=" kind | "pid=" N | another value for the list before it
 *	kind = ["-"] NAME
 */
#include "options.h"

#include <ctype.h>
#include <strings.h>

#include <opscope/text.h>

#include "tables.h"

#define ALL_KINDS ((1U << GPU_NR_KINDS) - 1)

static const struct {
	const char *name;
	uint32_t kinds;
} groups[] = {
	{ "all", ALL_KINDS },
	{ "api", 1U << GPU_DRIVER_API | 1U << GPU_RUNTIME_API },
	{ "memory", 1U << GPU_MIGRATION | 1U << GPU_SCRATCH },
	{ "copies", 1U << GPU_COPY },
};

/* Takes the plural too. */
static bool names(const char *word, const char *name)
{
	const size_t size = strlen(name);

	return strncasecmp(word, name, size) == 0 &&
	       (!word[size] || strcasecmp(word + size, "s") == 0);
}

static uint32_t find_kinds(const char *word)
{
	for (enum gpu_kind kind = 0; kind < GPU_NR_KINDS; kind++)
		if (names(word, gpu_kind_names[kind]))
			return 1U << kind;
	for (size_t i = 0; i < OP_COUNT_OF(groups); i++)
		if (names(word, groups[i].name))
			return groups[i].kinds;
	return 0;
}

static int take_kind(struct gpu_options *options, const char *word, bool is_first,
		     struct op_error *err)
{
	const bool is_left_out = *word == '-';
	const uint32_t kinds = find_kinds(word + is_left_out);

	if (!kinds)
		return op_fail(
			err, EINVAL,
			"there is no kind '%.40s'; the kinds are driver, runtime, marker, copy, "
			"kernel, migration, scratch, scheduling, code and correlation",
			word);
	if (is_first && !is_left_out)
		options->kinds = 0;
	options->kinds = is_left_out ? options->kinds & ~kinds : options->kinds | kinds;
	return 0;
}

static int take_pid(struct gpu_options *options, const char *word, struct op_error *err)
{
	char *end;
	const unsigned long pid = strtoul(word, &end, 10);

	if (!isdigit((unsigned char)*word) || *end || !pid || pid > INT32_MAX)
		return op_fail(err, EINVAL, "'%.40s' is no process id; write pid=1234", word);
	if (options->nr_pids == GPU_MAX_PIDS)
		return op_fail(err, E2BIG,
			       "more than %d processes are named; leave pid= out to trace all",
			       GPU_MAX_PIDS);
	options->pids[options->nr_pids++] = (uint32_t)pid;
	return 0;
}

/* Moves *@word past @prefix, if it begins so. */
static bool skip(const char **word, const char *prefix)
{
	const bool is_there = strncasecmp(*word, prefix, strlen(prefix)) == 0;

	*word += is_there ? strlen(prefix) : 0;
	return is_there;
}

int gpu_options_parse(struct gpu_options *options, const char *args, struct op_error *err)
{
	OP_AUTO_FREE char *copy = strdup(args);
	enum {
		NO_LIST,
		KINDS,
		PIDS
	} list = NO_LIST;
	size_t nr_kinds = 0;
	int rc = copy ? 0 : op_nomem(err);

	*options = (struct gpu_options){ .kinds = ALL_KINDS };
	for (char *rest = copy; rest && rc == 0;) {
		const char *word = op_trim(strsep(&rest, ",:+"));

		if (!*word)
			continue;
		if (skip(&word, "kinds="))
			list = KINDS;
		else if (skip(&word, "pid="))
			list = PIDS;
		else if (strcasecmp(word, "lossless") == 0) {
			options->is_lossless = true;
			continue;
		}
		if (list == NO_LIST || strchr(word, '='))
			rc = op_fail(err, EINVAL,
				     "there is no argument '%.40s'; write "
				     "gpu[:kinds=KIND+...][,pid=N][,lossless]",
				     word);
		else
			rc = list == KINDS ? take_kind(options, word, !nr_kinds++, err)
					   : take_pid(options, word, err);
	}
	if (rc == 0 && !options->kinds)
		return op_fail(err, EINVAL, "kinds= leaves out every kind; name at least one");
	return rc;
}

bool gpu_options_take(const struct gpu_options *options, uint32_t pid)
{
	for (size_t i = 0; i < options->nr_pids; i++)
		if (options->pids[i] == pid)
			return true;
	return !options->nr_pids;
}

void gpu_help(FILE *out)
{
	fputs("Arguments: gpu[:kinds=KIND+...][,pid=N+...][,lossless]\n"
	      "  kinds=    what to record; all by default. -KIND leaves one out\n"
	      "  pid=      trace only these processes\n"
	      "  lossless  a program waits when its ring is full, and drops nothing\n\n"
	      "Kinds, and the tables that 'opreport --view=TABLE' lists:\n",
	      out);
	for (enum gpu_kind kind = 0; kind < GPU_NR_KINDS; kind++)
		fprintf(out, "  %-12s %-18s %s\n", gpu_kind_names[kind], gpu_tables[kind].name,
			gpu_tables[kind].description);
	fputs("  api is driver+runtime, and memory is migration+scratch.\n\n"
	      "Kernel time is also the event " GPU_EVENT
	      ", at the stack that launched the kernel.\n"
	      "'opreport --view=help' lists the summaries.\n\n"
	      "  operf -x gpu ./job\n"
	      "  env $(opcontrol --print-env) ./job &\n"
	      "  opcontrol --attach=gpu:kinds=kernel+copy,pid=$!\n",
	      out);
}
