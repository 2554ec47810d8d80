/*
 *	args = [word { ("," | ":" | "+") word }]
 *	word = "heap" | "exact" | "interval=" SIZE | "pid=" N | another N
 *	     | "kernel" | "sites" | "every=" TIME
 *
 * A word about the heap implies "heap", and "sites" implies "kernel".
 */
#include "options.h"

#include <ctype.h>
#include <strings.h>

#include <opscope/text.h>

#include "units.h"

#define USAGE "mem[:heap][,exact|interval=SIZE][,pid=N][,kernel][,sites][,every=TIME]"
#define MAX_INTERVAL (UINT64_C(1) << 30)
#define MIN_EVERY (10 * OP_MSEC)
#define MAX_EVERY (3600 * OP_SEC)

static int take_pid(struct mem_options *options, const char *word, struct op_error *err)
{
	char *end;
	const unsigned long pid = strtoul(word, &end, 10);

	if (!isdigit((unsigned char)*word) || *end || !pid || pid > INT32_MAX)
		return op_fail(err, EINVAL, "'%.40s' is no process id; write pid=1234", word);
	if (options->nr_pids == MEM_MAX_PIDS)
		return op_fail(err, E2BIG,
			       "more than %d processes are named; leave pid= out to watch all",
			       MEM_MAX_PIDS);
	options->pids[options->nr_pids++] = (uint32_t)pid;
	return 0;
}

static int take_interval(struct mem_options *options, const char *word, struct op_error *err)
{
	if (mem_parse_size(word, &options->interval) && options->interval &&
	    options->interval <= MAX_INTERVAL)
		return 0;
	return op_fail(err, EINVAL, "'%.40s' is no size from 1 to 1G; write interval=64k", word);
}

static int take_every(struct mem_options *options, const char *word, struct op_error *err)
{
	if (mem_parse_duration(word, &options->every) && options->every >= MIN_EVERY &&
	    options->every <= MAX_EVERY)
		return 0;
	return op_fail(err, EINVAL, "'%.40s' is no time from 10ms to 1h; write every=5s", word);
}

/* What follows "@name=" in @word, or NULL. */
static const char *value_of(const char *word, const char *name)
{
	const size_t size = strlen(name);

	return strncasecmp(word, name, size) == 0 && word[size] == '=' ? word + size + 1 : NULL;
}

static int take_word(struct mem_options *options, const char *word, bool follows_pid,
		     struct op_error *err)
{
	if (value_of(word, "pid"))
		return take_pid(options, value_of(word, "pid"), err);
	if (follows_pid && isdigit((unsigned char)*word))
		return take_pid(options, word, err);
	if (value_of(word, "interval"))
		return take_interval(options, value_of(word, "interval"), err);
	if (value_of(word, "every"))
		return take_every(options, value_of(word, "every"), err);
	if (strcasecmp(word, "heap") == 0)
		options->has_heap = true;
	else if (strcasecmp(word, "exact") == 0)
		options->is_exact = true;
	else if (strcasecmp(word, "kernel") == 0)
		options->has_kernel = true;
	else if (strcasecmp(word, "sites") == 0)
		options->has_sites = true;
	else
		return op_fail(err, EINVAL, "there is no argument '%.40s'; write " USAGE, word);
	return 0;
}

static int settle(struct mem_options *options, struct op_error *err)
{
	const bool tunes_heap = options->is_exact || options->interval || options->nr_pids;

	if (options->is_exact && options->interval)
		return op_fail(err, EINVAL,
			       "exact sees every call and interval= samples them; give only one");
	options->has_kernel |= options->has_sites;
	if (tunes_heap && options->has_kernel && !options->has_heap)
		return op_fail(err, EINVAL,
			       "exact, interval= and pid= are about the heap; add 'heap', or write "
			       "mem:kernel,sites to see each of the kernel's calls");
	options->has_heap |= !options->has_kernel;
	return 0;
}

int mem_options_parse(struct mem_options *options, const char *args, struct op_error *err)
{
	OP_AUTO_FREE char *copy = strdup(args);
	bool follows_pid = false;

	*options = (struct mem_options){ .every = OP_SEC };
	if (!copy)
		return op_nomem(err);
	for (char *rest = copy; rest;) {
		const char *word = op_trim(strsep(&rest, ",:+"));
		const size_t nr_pids = options->nr_pids;

		/* As from "-x mem -x mem:kernel". */
		options->has_heap |= !*word;
		if (*word && take_word(options, word, follows_pid, err) < 0)
			return op_failure(err->code);
		follows_pid = options->nr_pids > nr_pids;
	}
	return settle(options, err);
}

bool mem_options_take(const struct mem_options *options, uint32_t pid)
{
	for (size_t i = 0; i < options->nr_pids; i++)
		if (options->pids[i] == pid)
			return true;
	return !options->nr_pids;
}

void mem_help(FILE *out)
{
	fputs("Arguments: " USAGE "\n"
	      "  heap       malloc, new and anonymous mmap in programs; the default\n"
	      "  exact      see every call, where the default is to sample by bytes\n"
	      "  interval=  mean bytes between samples; 256k by default\n"
	      "  pid=       watch only these processes' heaps: pid=12+34\n"
	      "  kernel     slab caches, vmalloc and allocation tags, from /proc\n"
	      "  sites      also trace the kernel's allocations, by call site; needs root\n"
	      "  every=     time between snapshots; 1s by default, and less at first\n\n"
	      "Views: memory, memory-pools and leaks. 'opreport --view=help' gives their "
	      "arguments.\n\n"
	      "  operf -x mem:heap,exact ./job && opreport --view=leaks\n"
	      "  opcontrol --attach=mem:kernel\n"
	      "  opreport --view=memory:from=-5m,min=1M\n",
	      out);
}
