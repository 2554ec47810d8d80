/* Reading a batch as if it had been stored: it becomes a pack that exists only in memory. */
#include <sys/mman.h>

#include "libdb/pack.h"
#include "libdb/reader_state.h"

int opdb_reader_add_batch(struct opdb_reader *reader, struct opdb_batch *batch, const char *dir,
			  struct op_error *err)
{
	OP_AUTO(op_buf_free) struct op_buf pack = { 0 };
	OP_AUTO(opdb_let_go) struct opdb_held held = { .is_pack = true, .fd = -1 };

	if (opdb_pack_in_memory(&pack, batch, err) < 0)
		return op_failure(err->code);

	void *map =
		mmap(NULL, pack.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (map == MAP_FAILED)
		return op_nomem(err);
	held.map = memcpy(map, pack.bytes, pack.size);
	held.size = pack.size;
	return opdb_reader_add_held(reader, -1, dir, &held) < 0 ? op_nomem(err) : 0;
}
