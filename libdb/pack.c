#include "libdb/pack.h"

#include <endian.h>
#include <fcntl.h>

#include <opscope/file.h>

#include "libop/access.h"

#define WRITE_SIZE ((size_t)256 << 10)

static int write_out(struct opdb_pack *pack, struct op_buf *bytes, struct op_error *err)
{
	if (bytes->failed)
		return op_nomem(err);
	if (op_write_all(pack->fd, bytes->bytes, bytes->size) < 0)
		return op_fail_errno(err, "cannot write a pack");
	op_buf_clear(bytes);
	return 0;
}

static int put_block(struct opdb_encoder *encoder, const char *file, const struct op_buf *block,
		     struct opdb_extent *extent, struct op_error *err)
{
	struct opdb_pack *pack = op_container_of(encoder, struct opdb_pack, encoder);

	(void)file;
	if (extent->type == OPDB_BLOCK_COMMIT) {
		op_put_bytes(&pack->commits, block->bytes, block->size);
		return 0;
	}
	extent->offset = pack->size;
	pack->size += block->size;
	op_put_bytes(&pack->unwritten, block->bytes, block->size);
	return pack->fd < 0 || pack->unwritten.size < WRITE_SIZE
		       ? 0
		       : write_out(pack, &pack->unwritten, err);
}

int opdb_pack_open(struct opdb_pack *pack, int dir_fd, struct op_error *err)
{
	*pack = (struct opdb_pack){ .encoder.put = put_block, .dir_fd = dir_fd };
	opdb_epoch_init(&pack->encoder.epoch);
	unlinkat(dir_fd, OPDB_UNFINISHED_PACK, 0);
	pack->fd = op_create_at(dir_fd, OPDB_UNFINISHED_PACK, O_WRONLY | O_EXCL | O_CLOEXEC);
	return pack->fd < 0 ? op_fail_errno(err, "cannot create a pack") : 0;
}

void opdb_pack_close(struct opdb_pack *pack)
{
	op_close(&pack->fd);
	unlinkat(pack->dir_fd, OPDB_UNFINISHED_PACK, 0);
	opdb_encoder_free(&pack->encoder);
	op_buf_free(&pack->unwritten);
	op_buf_free(&pack->commits);
}

int opdb_pack_add(struct opdb_pack *pack, struct opdb_batch *batch,
		  const struct opdb_origin *origin, struct op_error *err)
{
	struct opdb_encoder *encoder = &pack->encoder;

	/* Only its size ends a pack's epoch. */
	if (opdb_epoch_is_spent(&encoder->epoch, encoder->epoch.began))
		opdb_encoder_end_epoch(encoder);
	return OP_MIN(opdb_encode(encoder, batch, NULL, origin, true, err), 0);
}

static int add_index(struct opdb_pack *pack, struct op_error *err)
{
	uint64_t offset = htole64(pack->size);
	const struct op_buf payload = { .bytes = (uint8_t *)&offset, .size = sizeof(offset) };
	const struct op_buf *index;

	if (opdb_block_pack(&pack->encoder.codec, OPDB_BLOCK_INDEX, &(struct opdb_window){ 0 },
			    &payload, &index) < 0)
		return op_nomem(err);
	op_put_bytes(&pack->commits, index->bytes, index->size);
	return pack->commits.failed ? op_nomem(err) : 0;
}

int opdb_pack_in_memory(struct op_buf *bytes, struct opdb_batch *batch, struct op_error *err)
{
	struct opdb_pack pack = { .encoder.put = put_block, .dir_fd = -1, .fd = -1 };

	opdb_epoch_init(&pack.encoder.epoch);

	const int rc = opdb_pack_add(&pack, batch, &(struct opdb_origin){ 0 }, err)
			       ?: add_index(&pack, err);

	*bytes = pack.unwritten;
	if (rc == 0)
		op_put_bytes(bytes, pack.commits.bytes, pack.commits.size);
	opdb_encoder_free(&pack.encoder);
	op_buf_free(&pack.commits);
	return rc == 0 && bytes->failed ? op_nomem(err) : rc;
}

int opdb_pack_publish(struct opdb_pack *pack, const struct opdb_history_part *part,
		      struct op_error *err)
{
	char name[NAME_MAX + 1];

	if (add_index(pack, err) < 0 || write_out(pack, &pack->unwritten, err) < 0 ||
	    write_out(pack, &pack->commits, err) < 0)
		return op_failure(err->code);
	if (fdatasync(pack->fd) < 0 || renameat(pack->dir_fd, OPDB_UNFINISHED_PACK, pack->dir_fd,
						opdb_part_name(name, part)) < 0)
		return op_fail_errno(err, "cannot write a pack");
	return 0;
}
