#include "daemon/sfile.h"

struct own_sfile {
	struct sfile sfile;
	struct opd_image *image;
};

struct opd_image *opd_sfile_image(struct sfile *sfile)
{
	return op_container_of(sfile, struct own_sfile, sfile)->image;
}

static int create(struct opd_feature *feature, struct sfile *sfile, const struct sfile *callee)
{
	const struct opd_ext_sfile_handlers *handlers = &feature->code->sfile;

	if (callee && handlers->dup)
		return handlers->dup(feature->state, sfile, callee, &feature->failure);
	return handlers->create ? handlers->create(feature->state, sfile, &feature->failure) : 0;
}

static int add_sfile(struct opd_feature *feature, struct opd_feature_sfile *entry,
		     const struct sfile *callee)
{
	const enum opdb_image_kind kind = opd_image_kind(entry->image);
	OP_AUTO_FREE struct own_sfile *own = malloc(sizeof(*own));

	if (!own)
		return op_nomem(&feature->failure);
	own->image = entry->image;
	own->sfile = (struct sfile){
		.size = sizeof(own->sfile),
		.image = entry->image->path,
		.is_kernel = kind == OPDB_IMAGE_KERNEL || kind == OPDB_IMAGE_MODULE,
	};

	int rc = create(feature, &own->sfile, callee);

	if (rc < 0)
		return rc;
	opd_image_hold(entry->image)->sfiles++;
	entry->sfile = &op_take(&own)->sfile;
	return 0;
}

/* NULL if the feature has failed to make it. */
static struct sfile *get_sfile(struct opd_feature *feature, struct opd_image *image,
			       const struct sfile *callee)
{
	struct opd_feature_sfile *entry = op_table_get(&feature->sfiles, &image);

	if (!entry) {
		opd_feature_check(feature, op_nomem(&feature->failure));
		return NULL;
	}
	if (entry->sfile ||
	    opd_feature_check(feature, add_sfile(feature, entry, callee)) == OPD_KEEP)
		return entry->sfile;
	op_table_remove(&feature->sfiles, entry);
	return NULL;
}

bool opd_sfiles_route(struct opd_feature *feature, const struct transient *trans,
		      const struct opd_hit *hit, unsigned int *counter)
{
	const struct opd_ext_sfile_handlers *handlers = &feature->code->sfile;

	if (!handlers->create && !handlers->dup && !handlers->sync && !handlers->get)
		return true;

	struct sfile *leaf = get_sfile(feature, hit->leaf.image, NULL), *callee = leaf;

	for (size_t i = 0; callee && handlers->dup && i < hit->depth; i++) {
		struct opd_image *image = hit->callers[i].place.image;

		if (image != opd_sfile_image(callee) && opd_image_kind(image) != OPDB_IMAGE_MARKER)
			callee = get_sfile(feature, image, callee);
	}
	if (!callee || !handlers->get)
		return callee;
	return opd_feature_check(feature, handlers->get(feature->state, leaf, trans, counter,
							&feature->failure)) == OPD_KEEP;
}

static void sync_and_close(struct opd_feature *feature, bool close_all)
{
	const struct opd_ext_sfile_handlers *handlers = &feature->code->sfile;

	for (uint32_t i = feature->sfiles.count; i-- > 0;) {
		struct opd_feature_sfile *entry = op_table_at(&feature->sfiles, i);

		if (handlers->sync && !feature->has_failed)
			opd_feature_check(feature, handlers->sync(feature->state, entry->sfile,
								  &feature->failure));
		if (!close_all && entry->image->refs > entry->image->sfiles)
			continue;
		if (handlers->close)
			handlers->close(feature->state, entry->sfile);
		entry->image->sfiles--;
		opd_image_release(entry->image);
		free(op_container_of(entry->sfile, struct own_sfile, sfile));
		op_table_remove(&feature->sfiles, entry);
	}
}

void opd_sfiles_sync(struct opd_feature *feature)
{
	sync_and_close(feature, false);
}

void opd_sfiles_close(struct opd_feature *feature)
{
	sync_and_close(feature, true);
}
