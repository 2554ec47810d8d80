#include "daemon/parcel.h"

void opd_parcel_init(struct opd_parcel *parcel)
{
	*parcel = (struct opd_parcel){ .jit.stand_ins = OP_MAP(struct opd_jit_stand_in, id) };
	opdb_batch_init(&parcel->batch);
}

void opd_parcel_unpin(struct opd_parcel *parcel)
{
	op_vec_each(held, &parcel->images)
		if (held->image)
			opd_image_unpin(op_take(&held->image));
}

void opd_parcel_clear(struct opd_parcel *parcel)
{
	opd_parcel_unpin(parcel);
	parcel->images.count = parcel->name_bytes = parcel->jit.jits.count = 0;
	op_table_clear(&parcel->jit.stand_ins);
	opd_logs_free(&parcel->logs);
	opdb_batch_clear(&parcel->batch);
}

void opd_parcel_free(struct opd_parcel *parcel)
{
	opd_parcel_clear(parcel);
	op_vec_free(&parcel->images);
	op_vec_free(&parcel->jit.jits);
	op_table_free(&parcel->jit.stand_ins);
	opdb_batch_free(&parcel->batch);
}

int opd_parcel_add_image(struct opd_parcel *parcel, const struct opdb_image *entry, bool may_share)
{
	struct opdb_catalog *catalog = &parcel->batch.catalog;

	if (op_vec_reserve(&parcel->images, 1) < 0)
		return -ENOMEM;

	const int id = may_share ? opdb_catalog_add(catalog, OPDB_IMAGES, entry)
				 : opdb_catalog_append(catalog, OPDB_IMAGES, entry);

	if (id >= 0 && (size_t)id == parcel->images.count)
		parcel->images.at[parcel->images.count++] = (struct opd_parcel_image){ 0 };
	return id;
}
