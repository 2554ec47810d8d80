#include "tests/unit/pp_session.h"

struct opdb_batch batch;
struct pp_options options;
struct op_features features;
const char *build_id;
char *output, *notices;

static struct opdb_session_dir dir;
static struct opdb_writer *writer;

static uint32_t id_of(int id)
{
	ck_assert_int_ge(id, 0);
	return (uint32_t)id;
}

uint32_t string(const char *text)
{
	return id_of(opdb_batch_string(&batch, text));
}

uint32_t event(const char *name, uint64_t period, const char *mask, uint32_t flags)
{
	const struct opdb_event entry = {
		.name = string(name),
		.mask = string(mask),
		.unit = string("ns"),
		.description = string("Time"),
		.flags = flags,
		.period = period,
	};

	return id_of(opdb_catalog_add(&batch.catalog, OPDB_EVENTS, &entry));
}

uint32_t image(const char *path)
{
	struct opdb_image entry = { .kind = OPDB_IMAGE_FILE, .path = string(path) };

	entry.build_id = string(build_id ?: "");
	if (strcmp(path, "[kernel]") == 0)
		entry.kind = OPDB_IMAGE_KERNEL;
	if (strcmp(path, OPDB_UNKNOWN) == 0)
		entry.kind = OPDB_IMAGE_NONE;
	if (strcmp(path, OPDB_TRUNCATED) == 0)
		entry.kind = OPDB_IMAGE_MARKER;
	return id_of(opdb_catalog_add(&batch.catalog, OPDB_IMAGES, &entry));
}

uint32_t call(uint32_t callers, const char *path, uint64_t offset)
{
	return id_of(opdb_stack_push(&batch.frames,
				     &(struct opdb_frame){ callers, image(path), offset, 0 }));
}

void name(const char *path, uint64_t offset, enum opdb_name_kind kind, const char *text)
{
	const struct opdb_name range = {
		image(path), kind, offset, 0x100, offset + 0x400000, text
	};

	assert_ok(opdb_names_add(&batch.names, &range));
}

void record(struct samples samples)
{
	const struct opdb_context context = {
		.app = string(samples.app),
		.thread = string(samples.tgid ? "worker" : ""),
		.tgid = samples.tgid ?: OPDB_ALL,
		.tid = samples.tgid ? samples.tid : OPDB_ALL,
		.cpu = samples.tgid ? samples.cpu : OPDB_ALL,
	};
	const struct opdb_count count = {
		.image = image(samples.image ?: samples.app),
		.event = samples.event,
		.context = id_of(opdb_catalog_add(&batch.catalog, OPDB_CONTEXTS, &context)),
		.callers = samples.callers,
		.offset = samples.offset,
		.samples = samples.count,
		.weight = samples.weight ?: samples.count * 10,
	};

	if (!opdb_count_of(&batch.catalog, OPDB_EVENTS))
		event("clock", 10, "", 0);
	assert_ok(opdb_batch_count(&batch, &count));
}

void commit(void)
{
	assert_ok(opdb_batch_fact(&batch, "cpu", "Abacus"));
	assert_ok(opdb_batch_fact(&batch, "mhz", "12.5"));
	assert_ok(opdb_writer_commit(writer, &batch, NULL, &err));
	opdb_batch_clear(&batch);
}

void save_as(const char *session)
{
	assert_ok(opdb_dir_save(&dir, session, &err));
	opdb_writer_end_epoch(writer);
}

static int add_words(const char *spec)
{
	OP_AUTO_FREE char *words = strdup(spec);

	for (char *rest = words, *word; (word = strtok_r(rest, " ", &rest));)
		if (pp_options_word(&options, word, &err) < 0)
			return -1;
	return 0;
}

int report(const char *spec)
{
	size_t output_size, notices_size;

	free(output);
	free(notices);

	FILE *out = open_memstream(&output, &output_size);
	const struct op_log log = { "opreport", open_memstream(&notices, &notices_size),
				    .topics = 0 };
	int rc = add_words(spec) ?: pp_report(&options, &features, out, &log, &err);

	fclose(out);
	fclose(log.terminal);
	pp_options_free(&options);
	options = (struct pp_options){ 0 };
	return rc;
}

static void open_session(void)
{
	opdb_batch_init(&batch);
	assert_ok(opdb_dir_open(&dir, OPDB_LOCAL_DIR, &err));
	assert_ok(opdb_dir_lock(&dir, &err));
	assert_ok(opdb_writer_new(&writer, &dir, &err));
}

static void close_session(void)
{
	opdb_writer_free(writer);
	opdb_dir_close(&dir);
	opdb_batch_free(&batch);
	op_features_free(&features);
}

void add_session_fixture(TCase *tests)
{
	tcase_add_checked_fixture(tests, open_session, close_session);
}
