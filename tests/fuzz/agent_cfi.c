/*
 * The agents' own reader of .eh_frame. An input is a uint of buf.h, that many bytes of a CIE after
 * its id, and then an FDE after its link. Lengths and links are made here: the reader trusts those
 * of a loaded binary, as the C++ runtime does.
 */
#include <opscope/buf.h>

#include "libopagent/walk.h"
#include "tests/fuzz/fuzz.h"

#define NR_ADDRESSES 32

static void put_entry(struct op_buf *frames, size_t link, const void *body, size_t size)
{
	const uint32_t head[] = { (uint32_t)(size + sizeof(uint32_t)), (uint32_t)link };

	op_put_bytes(frames, head, sizeof(head));
	op_put_bytes(frames, body, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OP_AUTO(op_buf_free) struct op_buf frames = { 0 };
	struct op_cursor in = op_cursor_over(data, size);
	const size_t cie_size = op_get_uint(&in);
	const char *cie = op_get_bytes(&in, cie_size);

	if (!cie)
		return 0;
	put_entry(&frames, 0, cie, cie_size);

	const size_t fde_at = frames.size;

	put_entry(&frames, fde_at + sizeof(uint32_t), in.at, in.left);

	OP_AUTO_FREE uint8_t *loaded = malloc(frames.size);

	fuzz_assert(loaded && !frames.failed);
	memcpy(loaded, frames.bytes, frames.size);
	opa_fde_hash(loaded + fde_at);
	for (uintptr_t i = 0; i < NR_ADDRESSES; i++) {
		/* An FDE's start is absolute, or else relative to itself. */
		const uintptr_t address = i / 2 + (i % 2 ? (uintptr_t)loaded + fde_at + 8 : 0);
		const union opa_rule rule = opa_fde_rule(loaded + fde_at, address);

		fuzz_assert(rule.step <= OPA_STEP_LOST &&
			    (rule.step != OPA_STEP_SP || rule.cfa > 0));
	}
	return 0;
}
