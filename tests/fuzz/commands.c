#define FUZZ_NO_TARGET
#include "tests/fuzz/commands.h"

#include <endian.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "ext/builtin.h"
#include "libdb/block.h"
#include "libpp/groups.h"
#include "libpp/report.h"
#include "libpp/sides.h"
#include "tests/fuzz/fuzz.h"
#include "utils/recorder.h"

#define MARK "\n--file "
#define MAX_OUTPUT ((size_t)1 << 20)

/* Places in a block's header. */
enum {
	CODEC_AT = 6,
	ZERO_AT = 7,
	STORED_SIZE_AT = 8,
	FULL_SIZE_AT = 12,
	CHECKSUM_AT = 32,
};

/* A build-id in an input must not be asked for anywhere. */
__attribute__((constructor)) static void stay_offline(void)
{
	unsetenv("DEBUGINFOD_URLS");
}

void fuzz_write_files(const char *subfolder, const uint8_t *data, size_t size,
		      void (*mend)(uint8_t *bytes, size_t size))
{
	OP_AUTO_FREE char *text = fuzz_text(data, size);
	char *const end = text + size, path[PATH_MAX];

	for (char *at = memmem(text, size, MARK, strlen(MARK)); at;) {
		char *name = at + strlen(MARK), *bytes = memchr(name, '\n', (size_t)(end - name));

		if (!bytes)
			return;
		*bytes++ = '\0';
		at = memmem(bytes, (size_t)(end - bytes), MARK, strlen(MARK));
		size = (size_t)((at ?: end) - bytes);
		if (mend)
			mend((uint8_t *)bytes, size);
		if (op_path(path, "%s/%s", subfolder, name) == 0)
			fuzz_write(path, bytes, size);
	}
}

static void mend_block(uint8_t *header, size_t payload_size)
{
	const uint32_t size = htole32((uint32_t)payload_size);

	memcpy(header + STORED_SIZE_AT, &size, sizeof(size));
	if (!header[CODEC_AT])
		memcpy(header + FULL_SIZE_AT, &size, sizeof(size));

	const uint64_t sum = htole64(XXH3_64bits_withSeed(header + OPDB_HEADER_SIZE, payload_size,
							  XXH3_64bits(header, CHECKSUM_AT)));

	memcpy(header + CHECKSUM_AT, &sum, sizeof(sum));
}

static void mend_blocks(uint8_t *bytes, size_t size)
{
	for (size_t step; size; bytes += step, size -= step) {
		step = opdb_block_seek(bytes, size);
		if (step >= OPDB_HEADER_SIZE && !bytes[ZERO_AT])
			mend_block(bytes, step - OPDB_HEADER_SIZE);
	}
}

void fuzz_write_session(const uint8_t *data, size_t size)
{
	fuzz_write_files("samples/" OPDB_CURRENT, data, size, mend_blocks);
}

static int import(struct recorder *recorder, const char *path, struct op_error *err)
{
	recorder->config.offline = true;
	return recorder_open_collector(recorder)
		       ?: opd_collector_import(recorder->collector, path, err)
		       ?: opd_collector_end_import(recorder->collector, err)
		       ?: opd_collector_finish(recorder->collector, err);
}

bool fuzz_import(const char *folder, const char *name)
{
	struct cli cli = { .log.program = "fuzz", .features.builtins = ext_opt_table };
	struct op_settings settings = { 0 };
	struct recorder recorder;
	char path[PATH_MAX];

	op_path(path, "%s/%s", folder, name);
	fuzz_assert(op_settings_prepare(&settings, &cli.features, &cli.log, &cli.err) == 0);
	fuzz_assert(recorder_open(&recorder, &cli, &settings, folder) == 0);

	const int rc = import(&recorder, path, &cli.err);

	fuzz_assert(rc == 0 || cli.err.text[0]);
	recorder_close(&recorder);
	op_settings_free(&settings);
	op_features_free(&cli.features);
	return rc == 0;
}

unsigned int fuzz_features_in(const uint8_t *data, size_t size)
{
	return (memmem(data, size, "gpu", 3) ? FUZZ_GPU : 0U) |
	       (memmem(data, size, "ibs", 3) ? FUZZ_IBS : 0U) |
	       (memmem(data, size, "mem", 3) ? FUZZ_MEM : 0U) |
	       (memmem(data, size, "sched", 5) ? FUZZ_SCHED : 0U);
}

const char *fuzz_pick_report(unsigned int contents, const uint8_t *data, size_t size)
{
	static const unsigned int rows = FUZZ_GPU | FUZZ_MEM | FUZZ_SCHED;
	static const struct {
		unsigned int contents;
		const char *arguments;
	} reports[] = {
		{ FUZZ_COUNTS, "--ratio=all" },
		{ FUZZ_COUNTS, "-l -c" },
		{ FUZZ_COUNTS, "-l --format=csv --group-by=container,unit" },
		{ FUZZ_COUNTS, "--view=tree --format=json" },
		{ FUZZ_COUNTS, "--format=folded" },
		{ FUZZ_COUNTS, "--format=pprof" },
		{ FUZZ_COUNTS, "--format=speedscope" },
		{ FUZZ_COUNTS, "--format=callgrind" },
		{ FUZZ_COUNTS, "--format=svg" },
		{ FUZZ_COUNTS | rows, "--format=html" },
		{ FUZZ_ADDRESSES, "-l -d" },
		{ FUZZ_ADDRESSES, "-l -c --format=xml" },
		{ FUZZ_ADDRESSES, "-l -d --format=xml" },
		{ FUZZ_ADDRESSES, "-l --changes { } { cpu:0,all }" },
		{ FUZZ_ADDRESSES, "--view=timeline" },
		{ FUZZ_ADDRESSES | FUZZ_MEM | FUZZ_SCHED, "--format=spproto" },
		{ rows, "--format=trace" },
		{ FUZZ_GPU, "--view=gpu-kernels:stack,device,queue,grid" },
		{ FUZZ_GPU, "--view=gpu-api:thread" },
		{ FUZZ_GPU, "--view=gpu-copies" },
		{ FUZZ_GPU, "--view=gpu-markers --format=csv" },
		{ FUZZ_GPU, "--view=gpu-memory --format=json" },
		{ FUZZ_GPU, "--view=gpu-queues" },
		{ FUZZ_GPU, "--view=gpu-queues:gaps,kernels" },
		{ FUZZ_IBS, "--view=ibs-memory" },
		{ FUZZ_IBS, "--view=ibs-branches" },
		{ FUZZ_IBS, "--view=ibs-frontend" },
		{ FUZZ_IBS, "--view=ibs-sharing" },
		{ FUZZ_MEM, "--view=memory" },
		{ FUZZ_MEM, "--view=memory-pools" },
		{ FUZZ_MEM, "--view=leaks" },
		{ FUZZ_SCHED, "--view=threads" },
		{ FUZZ_SCHED, "--view=swaps --format=json" },
		{ FUZZ_SCHED, "--view=blocking" },
		{ FUZZ_SCHED, "--view=runqueue" },
	};
	size_t nr_fitting = 0, i = 0;

	for (size_t j = 0; j < OP_COUNT_OF(reports); j++)
		nr_fitting += (reports[j].contents & contents) != 0;
	fuzz_assert(nr_fitting);
	for (size_t left = XXH3_64bits(data, size) % nr_fitting;
	     !(reports[i].contents & contents) || left--;)
		i++;
	return reports[i].arguments;
}

static bool take_flag(struct pp_options *options, const char *word)
{
	const struct {
		const char *name;
		bool *flag;
	} flags[] = {
		{ "-l", &options->by_symbol },	    { "-c", &options->callgraph },
		{ "-d", &options->details },	    { "-r", &options->reverse },
		{ "-a", &options->accumulated },    { "-x", &options->spec.own_code_only },
		{ "--changes", &options->changes }, { "--bottom-up", &options->bottom_up },
	};

	for (size_t i = 0; i < OP_COUNT_OF(flags); i++)
		if (strcmp(word, flags[i].name) == 0)
			return *flags[i].flag = true;
	return false;
}

static int take_option(struct pp_options *options, const char *name, const char *value,
		       struct op_error *err)
{
	const struct {
		const char *name;
		int (*parse)(struct pp_options *options, const char *text, struct op_error *err);
		struct pp_list *list;
		const char **text;
	} known[] = {
		{ "--threshold", .parse = pp_options_threshold },
		{ "--limit", .parse = pp_options_limit },
		{ "--depth", .parse = pp_options_depth },
		{ "--merge", .parse = pp_options_merge },
		{ "--group-by", .parse = pp_options_group_by },
		{ "--sort", .parse = options->view ? NULL : pp_options_sort,
		  .list = &options->sort_columns },
		{ "--include-symbols", .list = &options->include_symbols },
		{ "--focus", .list = &options->focus },
		{ "--ignore", .list = &options->ignore },
		{ "--ratio", .list = &options->ratios },
		{ "--format", .text = &options->format },
		{ "--view", .text = &options->view },
		{ "--per", .text = &options->per },
	};

	for (size_t i = 0; i < OP_COUNT_OF(known); i++) {
		if (strcmp(name, known[i].name) != 0)
			continue;
		if (known[i].parse)
			return known[i].parse(options, value, err);
		if (known[i].list)
			return pp_list_split(known[i].list, value, err);
		*known[i].text = value;
	}
	return 0;
}

static int take_arguments(struct pp_options *options, char *rest, struct op_error *err)
{
	int rc = 0;

	for (char *word; rc == 0 && (word = strsep(&rest, " "));) {
		if (!*word || take_flag(options, word))
			continue;

		const char *name = op_starts_with(word, "--") ? strsep(&word, "=") : NULL;

		rc = name ? take_option(options, name, word ?: "", err)
			  : pp_options_word(options, word, err);
	}
	options->by_symbol |= options->callgraph || options->details;
	options->no_source = options->format && strcasecmp(options->format, "html") == 0;
	return rc;
}

/* Some formats have a record for each sample, and an input may claim a billion. */
static ssize_t write_nowhere(void *room, const char *bytes, size_t size)
{
	size_t *left = room;

	(void)bytes;
	if (size > *left)
		errno = ENOSPC;
	size = OP_MIN(size, *left);
	*left -= size;
	return (ssize_t)size;
}

void fuzz_report(const char *folder, struct pp_fleet *fleet, const char *arguments)
{
	static const char *const command[] = { "opreport", NULL };
	OP_AUTO(pp_options_free) struct pp_options options = { .command = command };
	OP_AUTO(op_features_free) struct op_features features = { .builtins = ext_opt_table };
	OP_AUTO_FREE char *words = strdup(arguments);
	size_t room = MAX_OUTPUT;
	OP_AUTO_FILE FILE *out =
		fopencookie(&room, "w", (cookie_io_functions_t){ .write = write_nowhere });
	const struct op_log log = { .program = "fuzz", .terminal = out };
	struct op_error err = { 0 };

	fuzz_assert(words && out && (!fleet || pp_fleet_open(fleet, &options, &err) == 0));
	options.spec.session_dir = folder;

	const int rc = take_arguments(&options, words, &err)
			       ?: pp_report(&options, &features, out, &log, &err);

	fuzz_assert(rc >= 0 || err.text[0]);
}
