#include "daemon/late_names.h"

#include <fcntl.h>
#include <inttypes.h>

#include <opscope/text.h>

#include "libimage/debuginfod.h"

#define BRIEF_WAIT OP_SEC
#define LAST_WAIT_SECONDS 10
#define MAX_WAIT_SECONDS 3600
#define MAX_OFFSETS 32768 /* of one binary; others are asked about when next sampled */
#define MAX_NAME_BYTES ((size_t)32 << 20) /* in one commit */

/* A binary whose debug file is coming. */
struct opd_waiter {
	struct opd_identity identity;
	int fd;
	struct op_table offsets;
	bool is_served; /* its names are in the batch being stored */
	char path[];
};

static uint64_t read_last_wait(const struct op_log *log)
{
	const char *text = getenv("OPSCOPE_DEBUGINFOD_WAIT");
	uint64_t seconds;

	if (!text || !*text)
		return LAST_WAIT_SECONDS * OP_SEC;
	if (op_parse_uint(text, &seconds) && seconds <= MAX_WAIT_SECONDS)
		return seconds * OP_SEC;
	op_notice(log, "OPSCOPE_DEBUGINFOD_WAIT must be 0 to %d seconds, not '%s'; using %d",
		  MAX_WAIT_SECONDS, text, LAST_WAIT_SECONDS);
	return LAST_WAIT_SECONDS * OP_SEC;
}

void opd_late_names_init(struct opd_late_names *late, struct opd_namer *namer,
			 const struct op_log *log)
{
	*late = (struct opd_late_names){ .is_on = opimg_debuginfod_is_set(),
					 .log = log,
					 .namer = namer };
	late->last_wait = late->is_on ? read_last_wait(log) : 0;
	opd_downloads_init(&late->downloads, log);
}

static void remove_waiter(struct opd_late_names *late, struct opd_waiter **waiter)
{
	op_close(&(*waiter)->fd);
	op_table_free(&(*waiter)->offsets);
	free(*waiter);
	op_vec_remove(&late->waiters, waiter);
}

void opd_late_names_forget(struct opd_late_names *late)
{
	while (late->waiters.count)
		remove_waiter(late, late->waiters.at);
}

void opd_late_names_free(struct opd_late_names *late)
{
	opd_late_names_forget(late);
	op_vec_free(&late->waiters);
	opd_downloads_free(&late->downloads);
}

/* A lookup in a binary that has no symbol table. */
struct sieve {
	struct opd_late_names *late;
	const struct opd_binary *binary;
	const struct opd_identity *identity;
	struct opd_question question;
	struct opd_waiter *waiter;
};

/* NULL if the file is not coming, or too many binaries are waiting. */
static struct opd_waiter *get_waiter(const struct sieve *sieve)
{
	struct opd_late_names *late = sieve->late;
	const char *path = sieve->binary->path;
	const size_t size = strlen(path) + 1;

	op_vec_each(known, &late->waiters)
		if (strcmp((*known)->path, path) == 0 &&
		    opd_identity_equal(&(*known)->identity, sieve->identity))
			return *known;
	if (late->waiters.count >= late->downloads.room || op_vec_reserve(&late->waiters, 1) < 0 ||
	    !opd_downloads_ask(&late->downloads, sieve->identity->build_id))
		return NULL;

	OP_AUTO_FREE struct opd_waiter *waiter = calloc(1, sizeof(*waiter) + size);

	if (!waiter || (waiter->fd = fcntl(sieve->binary->fd, F_DUPFD_CLOEXEC, 0)) < 0)
		return NULL;
	waiter->identity = *sieve->identity;
	waiter->offsets = OP_SET(uint64_t);
	memcpy(waiter->path, path, size);
	return late->waiters.at[late->waiters.count++] = op_take(&waiter);
}

/* The writer never asks again about a range that it has, and a gap may span many functions. */
static int sift(void *arg, const struct opdb_name *name)
{
	struct sieve *sieve = arg;
	struct opd_question *question = &sieve->question;
	struct opd_waiter *waiter = NULL;

	if (name->kind != OPDB_NAME_SYMBOL)
		waiter = sieve->waiter = sieve->waiter ?: get_waiter(sieve);
	for (; question->count && opd_name_covers(name, question->offsets[0]); question->count--) {
		if (waiter && waiter->offsets.count < MAX_OFFSETS)
			op_table_get(&waiter->offsets, question->offsets);
		question->offsets++;
	}
	return waiter && name->kind == OPDB_NAME_GAP ? 0 : question->found(question->arg, name);
}

int opd_late_names_lookup(struct opd_late_names *late, const struct opd_binary *binary,
			  const struct opd_identity *identity, const struct opd_question *question,
			  struct op_error *err)
{
	struct sieve sieve = { late, binary, identity, *question, NULL };
	enum opd_download_state state = OPD_UNAVAILABLE;
	struct opd_binary led = *binary;

	if (late->is_on && binary->kind == OPDB_IMAGE_FILE && identity->build_id[0])
		state = opd_downloads_state(&late->downloads, identity->build_id, &led.lead);
	led.has_lead |= state == OPD_ARRIVED;
	if (state == OPD_ARRIVED || state == OPD_UNAVAILABLE ||
	    !opd_namer_lacks_symtab(late->namer, binary))
		return opd_namer_lookup(late->namer, &led, question->offsets, question->count,
					question->found, question->arg, err);
	return opd_namer_lookup(late->namer, binary, question->offsets, question->count, sift,
				&sieve, err);
}

static void wait_to_the_last(struct opd_late_names *late)
{
	struct opd_downloads *downloads = &late->downloads;
	const uint64_t start = op_now();

	opd_downloads_collect(downloads, start + OP_MIN(late->last_wait, BRIEF_WAIT));
	if (downloads->nr_coming && late->last_wait > BRIEF_WAIT)
		op_notice(late->log,
			  "waiting up to %" PRIu64 " s for %zu debug file%s from debuginfod",
			  late->last_wait / OP_SEC, downloads->nr_coming,
			  downloads->nr_coming == 1 ? "" : "s");
	opd_downloads_collect(downloads, start + late->last_wait);
	if (downloads->nr_coming)
		op_notice(
			late->log,
			"debuginfod has not sent %zu debug file%s in time, so some code has no "
			"names; raise OPSCOPE_DEBUGINFOD_WAIT (seconds), or unset DEBUGINFOD_URLS",
			downloads->nr_coming, downloads->nr_coming == 1 ? "" : "s");
}

void opd_late_names_wait(struct opd_late_names *late, bool is_last)
{
	if (!is_last) {
		opd_downloads_collect(&late->downloads, late->downloads.last_asked + BRIEF_WAIT);
		return;
	}
	if (late->waiters.count)
		wait_to_the_last(late);
	opd_downloads_cancel(&late->downloads);
}

struct delivery {
	struct opdb_batch batch;
	uint32_t image;
	size_t bytes;
};

static int keep_name(void *arg, const struct opdb_name *found)
{
	struct delivery *delivery = arg;
	struct opdb_name name = *found;

	name.image = delivery->image;
	delivery->bytes += strlen(name.text);
	return delivery->bytes > MAX_NAME_BYTES ? 1 : opdb_names_add(&delivery->batch.names, &name);
}

static int add_image(struct opdb_batch *batch, const struct opd_waiter *waiter)
{
	const int path = opdb_batch_string(batch, waiter->path);
	const int build_id = opdb_batch_string(batch, waiter->identity.build_id);
	const int digest = opdb_batch_string(batch, waiter->identity.digest);

	if (path < 0 || build_id < 0 || digest < 0)
		return -ENOMEM;
	return opdb_catalog_add(&batch->catalog, OPDB_IMAGES,
				&(struct opdb_image){ OPDB_IMAGE_FILE, (uint32_t)path,
						      (uint32_t)build_id, (uint32_t)digest,
						      waiter->identity.size });
}

static int compare_offsets(const void *a, const void *b)
{
	return OP_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void add_names(struct opd_late_names *late, const struct opd_waiter *waiter,
		      const struct opd_binary *binary, struct delivery *delivery)
{
	const size_t count = waiter->offsets.count;
	OP_AUTO_FREE uint64_t *offsets = count ? calloc(count, sizeof(*offsets)) : NULL;
	const int image = offsets ? add_image(&delivery->batch, waiter) : -ENOMEM;
	struct op_error err;

	if (image < 0)
		return;
	delivery->image = (uint32_t)image;
	memcpy(offsets, waiter->offsets.entries, count * sizeof(*offsets));
	qsort(offsets, count, sizeof(*offsets), compare_offsets);
	opd_namer_lookup(late->namer, binary, offsets, count, keep_name, delivery, &err);
}

/* False if it must wait on. If no file came, it gets the gaps that were left out. */
static bool serve(struct opd_late_names *late, const struct opd_waiter *waiter,
		  struct delivery *delivery)
{
	struct opd_binary binary = { OPDB_IMAGE_FILE, waiter->path, .fd = waiter->fd };
	const char *build_id = waiter->identity.build_id;
	const enum opd_download_state state =
		opd_downloads_state(&late->downloads, build_id, &binary.lead);
	struct opd_identity now;
	struct op_error err;

	if (state == OPD_COMING)
		return false;
	if (opd_namer_identify(late->namer, &binary, &now, &err) < 0 ||
	    !opd_identity_equal(&now, &waiter->identity))
		return true; /* it has been overwritten */
	binary.has_lead = state == OPD_ARRIVED;
	if (binary.has_lead && opd_namer_lacks_symtab(late->namer, &binary)) {
		op_notice(late->log, "what debuginfod sent for %s is not its debug file",
			  binary.path);
		opd_downloads_reject(&late->downloads, build_id);
		binary.has_lead = false;
	}
	add_names(late, waiter, &binary, delivery);
	return true;
}

void opd_late_names_commit(struct opd_late_names *late, struct opdb_writer *writer,
			   const struct opdb_window *after)
{
	struct delivery delivery = { 0 };
	struct op_error err;

	if (!late->is_on)
		return;
	opdb_batch_init(&delivery.batch);
	delivery.batch.window = *after;
	delivery.batch.window.start = after->end;
	opd_downloads_collect(&late->downloads, 0);
	op_vec_each(waiter, &late->waiters)
		(*waiter)->is_served =
			delivery.bytes < MAX_NAME_BYTES / 2 && serve(late, *waiter, &delivery);
	if (!delivery.batch.names.count ||
	    opdb_writer_commit(writer, &delivery.batch, NULL, &err) == 0) {
		for (size_t i = late->waiters.count; i-- > 0;)
			if (late->waiters.at[i]->is_served)
				remove_waiter(late, &late->waiters.at[i]);
		opd_downloads_trim(&late->downloads);
	} else {
		op_log_detail(late->log, "cannot store the names from debuginfod yet: %s",
			      err.text);
	}
	opdb_batch_free(&delivery.batch);
}
