/* An event table. An input is its unit_masks, a line "%", and its events. */
#include "libop/event_table.h"
#include "tests/fuzz/fuzz.h"

#define DIVIDER "\n%\n"

static void encode(const struct op_event_entry *entry, const char *mask)
{
	struct op_event event = { 0 };
	struct op_error err;

	snprintf(event.spec.mask, sizeof(event.spec.mask), "%s", mask);
	op_entry_encode(&event, entry, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OP_AUTO(op_entries_free) struct op_event_entries entries = { 0 };
	const uint8_t *divider = memmem(data, size, DIVIDER, strlen(DIVIDER));
	const size_t events_at = divider ? (size_t)(divider - data) + strlen(DIVIDER) : 0;
	const char *folder = fuzz_empty_folder();
	struct op_error err;

	fuzz_write("unit_masks", data, divider ? (size_t)(divider - data) : 0);
	fuzz_write("events", data + events_at, size - events_at);
	if (op_event_table_load(&entries, folder, ".", &err) < 0)
		return 0;
	op_vec_each(entry, &entries.list) {
		encode(entry, "");
		encode(entry, "0x3");
		encode(entry, entry->description);
		op_vec_each(mask, &entry->masks.list)
			encode(entry, mask->name);
	}
	return 0;
}
