/*
 * historian SESSION-DIR
 *
 * Keeps a history at made-up times with the daemon's own writer and compactor, for the end-to-end
 * tests. Each line of its input is one of these, with times in nanoseconds:
 *
 *	count EVENT APP SAMPLES WEIGHT IMAGE NUMBER...	a stack, outermost first
 *	lose EVENT CAUSE COUNT		with _ for a space in the cause
 *	spans COUNT
 *	sync START END WALL-END		stores what came before, and seals first if that is due
 *	budget BYTES AGE
 *	compact NOW
 *
 * A function is 256 bytes long, and named after its image and its number: /lib/a has a_0, a_1...
 */
#include <inttypes.h>

#include "libdb/compact.h"
#include "libdb/writer.h"

#define FUNCTION_SIZE 256
#define PERIOD 1000

static struct opdb_batch batch;
static struct op_error err;
static char *rest;

static uint32_t must(long result)
{
	if (result < 0) {
		fprintf(stderr, "historian: %s\n", *err.text ? err.text : "out of memory");
		_exit(1);
	}
	return (uint32_t)result;
}

static const char *word(void)
{
	return strsep(&rest, " \n") ?: "";
}

static uint64_t number(void)
{
	return strtoull(word(), NULL, 10);
}

static uint32_t text(const char *string)
{
	return must(opdb_batch_string(&batch, string));
}

static uint32_t add(enum opdb_part part, const void *entry)
{
	return must(opdb_catalog_add(&batch.catalog, part, entry));
}

static uint32_t event(void)
{
	return add(OPDB_EVENTS, &(struct opdb_event){ .name = text(word()),
						      .unit = text("events"),
						      .flags = OPDB_EVENT_USER,
						      .period = PERIOD });
}

static void count(void)
{
	struct opdb_count count = { .event = event() };

	count.context = add(OPDB_CONTEXTS, &(struct opdb_context){ .app = text(word()),
								   .tgid = OPDB_ALL,
								   .tid = OPDB_ALL,
								   .cpu = OPDB_ALL });
	count.samples = number();
	count.weight = number();
	for (;;) {
		count.image = add(OPDB_IMAGES, &(struct opdb_image){ .path = text(word()) });
		count.offset = number() * FUNCTION_SIZE + count.samples % FUNCTION_SIZE;
		if (!rest || !*rest)
			break;
		count.callers = must(opdb_stack_push(
			&batch.frames,
			&(struct opdb_frame){ count.callers, count.image, count.offset, 0 }));
	}
	must(opdb_batch_count(&batch, &count));
}

static void lose(void)
{
	const uint32_t whose = event();
	char *cause = strsep(&rest, " ");

	for (char *at = cause; (at = strchr(at, '_'));)
		*at = ' ';
	must(opdb_batch_lose(&batch, whose, cause, number()));
}

/* Their noise does not compress, so they take room. */
static void spans(void)
{
	const uint32_t table =
		add(OPDB_TABLES, &(struct opdb_table){ OPD_SPANS, text("noise"),
						       .fields = text("start\t1\tns\nend\t1\tns\n"
								      "noise\t1\t\n") });
	static uint64_t noise;

	for (uint64_t left = number(); left; left--) {
		noise = noise * UINT64_C(6364136223846793005) + 1;
		must(opdb_batch_row(&batch, table, (uint64_t[]){ 1, 2, noise }, 3));
	}
}

static void find_names(void *unused, struct opdb_batch *to, uint32_t image, const uint64_t *offsets,
		       size_t nr_offsets)
{
	const char *path = opdb_text(&to->catalog, opdb_image(&to->catalog, image)->path);
	char name[64];

	(void)unused;
	for (size_t i = 0; i < nr_offsets; i++) {
		const uint64_t function = offsets[i] / FUNCTION_SIZE;
		const uint64_t start = function * FUNCTION_SIZE;

		snprintf(name, sizeof(name), "%s_%" PRIu64, basename(path), function);
		if (!i || offsets[i - 1] < start)
			must(opdb_names_add(&to->names,
					    &(struct opdb_name){ image, OPDB_NAME_SYMBOL, start,
								 FUNCTION_SIZE, start, name }));
	}
}

static void store(struct opdb_writer *writer, const struct opdb_budget *budget)
{
	batch.window.start = number();
	batch.window.end = number();
	batch.window.wall_end = number();
	must(opdb_writer_seal(writer, budget, batch.window.wall_end, false, &err));
	must(opdb_writer_commit(writer, &batch, &(struct opdb_name_source){ find_names, NULL },
				&err));
	opdb_batch_clear(&batch);
}

static void obey(struct opdb_writer *writer, struct opdb_compaction *compaction)
{
	const char *verb = word();

	if (!strcmp(verb, "count")) {
		count();
	} else if (!strcmp(verb, "lose")) {
		lose();
	} else if (!strcmp(verb, "spans")) {
		spans();
	} else if (!strcmp(verb, "sync")) {
		store(writer, &compaction->budget);
	} else if (!strcmp(verb, "budget")) {
		compaction->budget.bytes = number();
		compaction->budget.age = number();
	} else if (!strcmp(verb, "compact")) {
		compaction->present = opdb_writer_present(writer, number());
		must(opdb_compact(compaction, &err));
	} else {
		must(op_fail(&err, EINVAL, "no such step: %s", verb));
	}
}

int main(int argc, char **argv)
{
	struct opdb_session_dir dir;
	struct opdb_compaction compaction = { .dir = &dir,
					      .budget = { UINT64_MAX / 4, UINT64_MAX / 4 } };
	struct opdb_writer *writer;
	char line[4096];

	must(argc == 2 ? 0 : op_fail(&err, EINVAL, "usage: historian SESSION-DIR"));
	must(opdb_dir_open(&dir, argv[1], &err));
	must(opdb_dir_lock(&dir, &err));
	must(opdb_writer_new(&writer, &dir, &err));
	opdb_batch_init(&batch);
	while ((rest = fgets(line, sizeof(line), stdin)))
		obey(writer, &compaction);
	opdb_batch_free(&batch);
	opdb_writer_free(writer);
	opdb_dir_close(&dir);
	return 0;
}
