#include "daemon/store.h"

#include "daemon/jit_names.h"

/* For one sync. Anyone can make a binary whose names are vast; what is left out is asked again. */
#define MAX_IMAGE_NAME_BYTES ((size_t)4 << 20)
#define MAX_NAME_BYTES ((size_t)32 << 20)

/* Of the budget, for each of a log's two files. */
#define LOG_SHARE 32

struct found_names {
	struct opd_parcel *parcel;
	uint32_t image;
	size_t bytes;
};

int opd_store_open(struct opd_store *store, const struct opd_config *config, struct op_error *err)
{
	*store = (struct opd_store){
		.dir = config->dir,
		.log = *config->log,
		.is_live = !config->offline,
		.compactor = { .log = &store->log, .compaction.dir = config->dir },
	};
	store->log.reply = NULL;
	if (opdb_writer_new(&store->writer, config->dir, err) < 0)
		return op_failure(err->code);
	if (opd_namer_new(&store->namer, &store->log, err) < 0)
		return op_failure(err->code);
	opd_late_names_init(&store->late, store->namer, &store->log);
	return 0;
}

void opd_store_close(struct opd_store *store)
{
	opd_compactor_stop(&store->compactor);
	opd_late_names_free(&store->late);
	opd_namer_free(op_take(&store->namer));
	opdb_writer_free(op_take(&store->writer));
}

static bool has_names(const struct opd_store *store, const struct opd_image *image)
{
	if (!image || !(store->is_live || image->is_here))
		return false;

	const enum opdb_image_kind kind = opd_image_kind(image);

	return kind == OPDB_IMAGE_FILE || kind == OPDB_IMAGE_KERNEL || kind == OPDB_IMAGE_MODULE ||
	       kind == OPDB_IMAGE_VDSO;
}

static void close_binary(struct opd_binary *binary)
{
	op_close(&binary->fd);
	if (binary->has_lead)
		op_close(&binary->lead);
}

/* A file that was only touched still holds the code that ran. */
static bool is_unchanged(struct opd_store *store, const struct opd_image *image,
			 const struct opd_binary *binary)
{
	struct opd_identity now;
	struct op_error ignored;

	return image->is_identified &&
	       opd_namer_identify(store->namer, binary, &now, &ignored) == 0 &&
	       opd_identity_equal(&now, &image->identity);
}

static int open_binary(struct opd_store *store, const struct opd_parcel_image *held,
		       struct opd_binary *binary, struct op_error *err)
{
	const struct opd_image *image = held->image;
	struct opd_stamp stamp;

	*binary = (struct opd_binary){
		.kind = opd_image_kind(image),
		.path = held->file.path,
		.fd = -1,
		.base = held->base,
	};
	if (binary->kind == OPDB_IMAGE_KERNEL)
		binary->ksymbols = &image->owner->ksymbols;
	if (binary->kind != OPDB_IMAGE_FILE)
		return 0;
	binary->fd = opd_file_open(&held->file, &stamp);
	if (binary->fd < 0)
		return op_fail_errno(err, "cannot open it");
	binary->lead = opd_file_root(&held->file);
	binary->has_lead = binary->lead >= 0;
	if (held->file.stamp.size && !opd_stamp_equal(stamp, held->file.stamp) &&
	    !is_unchanged(store, image, binary))
		return op_fail(err, ESTALE, "it has been overwritten");
	return 0;
}

static void identify(struct opd_store *store, const struct opd_parcel_image *held)
{
	OP_AUTO(close_binary) struct opd_binary binary = { .fd = -1 };
	struct opd_image *image = held->image;
	struct op_error err;

	image->is_identified =
		open_binary(store, held, &binary, &err) == 0 &&
		opd_namer_identify(store->namer, &binary, &image->identity, &err) == 0;
	if (!image->is_identified)
		op_debug(&store->log, OP_TOPIC_SFILE, "no names for %s: %s", image->path, err.text);
}

static int identify_all(struct opd_store *store, struct opd_parcel *parcel)
{
	for (uint32_t id = 0; id < parcel->images.count; id++) {
		const struct opd_image *image = parcel->images.at[id].image;

		if (!image || parcel->images.at[id].is_generated)
			continue;
		if (!image->is_identified && has_names(store, image))
			identify(store, &parcel->images.at[id]);
		if (!image->is_identified)
			continue;

		struct opdb_image *entry = opdb_image(&parcel->batch.catalog, id);
		int build_id = opdb_batch_string(&parcel->batch, image->identity.build_id);
		int digest = opdb_batch_string(&parcel->batch, image->identity.digest);

		if (build_id < 0 || digest < 0)
			return -ENOMEM;
		entry->build_id = (uint32_t)build_id;
		entry->digest = (uint32_t)digest;
		entry->size = image->identity.size;
	}
	return 0;
}

static int keep_name(void *arg, const struct opdb_name *found)
{
	struct found_names *names = arg;
	struct opdb_name name = *found;
	const size_t size = strlen(name.text);

	names->bytes += size;
	names->parcel->name_bytes += size;
	if (names->bytes > MAX_IMAGE_NAME_BYTES || names->parcel->name_bytes > MAX_NAME_BYTES)
		return 1;

	name.image = names->image;
	return opdb_names_add(&names->parcel->batch.names, &name);
}

static void find_names(void *arg, struct opdb_batch *batch, uint32_t image, const uint64_t *offsets,
		       size_t nr_offsets)
{
	struct opd_store *store = arg;
	const struct opd_parcel_image *held = &store->parcel->images.at[image];
	OP_AUTO(close_binary) struct opd_binary binary = { .fd = -1 };
	struct found_names names = { store->parcel, image, 0 };
	const struct opd_question question = {
		.offsets = offsets, .count = nr_offsets, .found = keep_name, .arg = &names
	};
	struct op_error err;

	(void)batch;
	if (!has_names(store, held->image) || !held->image->is_identified)
		return;
	if (open_binary(store, held, &binary, &err) < 0 ||
	    opd_late_names_lookup(&store->late, &binary, &held->image->identity, &question, &err) <
		    0)
		op_debug(&store->log, OP_TOPIC_SFILE, "no names for %s: %s", binary.path, err.text);
}

int opd_store_commit(struct opd_store *store, struct opd_parcel *parcel, struct op_error *err)
{
	const struct opdb_name_source names = { find_names, store };
	const uint64_t now = parcel->batch.window.wall_end;

	store->parcel = parcel;
	opd_jit_name_parcel(parcel, &store->log);
	if (identify_all(store, parcel) < 0)
		return op_nomem(err);
	op_debug(&store->log, OP_TOPIC_SFILE, "storing %u counts in %zu images, and %u frames",
		 parcel->batch.counts.count, parcel->images.count, parcel->batch.frames.count);
	/* Names that are on their way belong in the part that has their samples. */
	opd_compactor_before_commit(&store->compactor, store->writer, now,
				    store->late.waiters.count);

	int rc = opdb_writer_commit(store->writer, &parcel->batch, &names, err);

	/*
	 * A failure ends the epoch.
	 * Trying again gathers the names that it had, for a later retry.
	 */
	if (rc < 0)
		rc = opdb_writer_commit(store->writer, &parcel->batch, &names, err);
	opd_compactor_after_commit(&store->compactor, store->writer, now);
	if (rc < 0)
		return rc;
	/* The counts are stored, so a failure now must not have them offered again. */
	if (opd_logs_write(&parcel->logs, store->dir, store->compactor.budget.bytes / LOG_SHARE,
			   err) < 0)
		op_notice(&store->log, "%s", err->text);
	store->window = parcel->batch.window;
	opd_late_names_commit(&store->late, store->writer, &store->window);
	return 0;
}

int opd_store_serve(struct opd_store *store, const struct opd_request *request,
		    struct op_error *err)
{
	if (request->action != OPD_RESET) {
		opd_late_names_wait(&store->late, request->is_last);
		opd_late_names_commit(&store->late, store->writer, &store->window);
	}
	/* No samples depend on it, so its failure is not the request's. */
	if (request->action != OPD_RESET && store->compactor.budget.bytes &&
	    (request->is_last || opdb_writer_has_history(store->writer)))
		opdb_writer_commit_idle(store->writer, err);
	if (request->action == OPD_DUMP)
		return 0;
	opd_compactor_stop(&store->compactor);
	opd_late_names_forget(&store->late);
	opdb_writer_end_epoch(store->writer);
	if (request->action == OPD_SAVE)
		return opdb_dir_save(store->dir, request->name, err);
	return opdb_dir_reset(store->dir, err);
}
