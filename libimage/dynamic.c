/* The dynamic symbols of a file that has lost its section headers, found as a loader finds them. */
#include "libimage/elf.h"

static uint64_t word_at(struct opimg_window *window, uint64_t index)
{
	const uint8_t *bytes = opimg_entry(window, index, 4);

	return bytes ? opimg_load(window->image, bytes, 4) : 0;
}

/*
 * A GNU hash table has four words of header, a Bloom filter, buckets that hold the first symbol of
 * each chain, and a word for each hashed symbol, odd at the end of a chain.
 */
static uint64_t count_by_gnu_hash(struct opimg_window *table)
{
	uint64_t nr_buckets = word_at(table, 0), first_hashed = word_at(table, 1), last = 0;
	uint64_t buckets = 4 + word_at(table, 2) * (opimg_sizeof(table->image, Addr) / 4);
	uint64_t chains = buckets + nr_buckets, nr_words = table->extent.size / 4;

	for (uint64_t i = buckets; i < chains && i < nr_words; i++) {
		uint64_t symbol = word_at(table, i);

		last = OP_MAX(last, symbol);
	}
	if (last < first_hashed)
		return first_hashed;
	for (uint64_t i = chains + last - first_hashed; i < nr_words; i++, last++)
		if (word_at(table, i) & 1)
			break;
	return last + 1;
}

void opimg_find_dynamic_symbols(const struct opimg *image, struct opimg_extent *symbols,
				struct opimg_extent *strings)
{
	struct opimg_window tags, hash;
	const uint8_t *entry;
	uint64_t count = 0;

	*symbols = *strings = (struct opimg_extent){ 0 };
	opimg_window_open(&tags, image, image->dynamic, OPIMG_RANDOM);
	for (uint64_t i = 0; (entry = opimg_entry(&tags, i, opimg_sizeof(image, Dyn))); i++) {
		uint64_t tag = opimg_member(image, entry, Dyn, d_tag);
		struct opimg_extent target =
			opimg_extent_from(image, opimg_member(image, entry, Dyn, d_un));

		if (tag == DT_NULL)
			break;
		if (tag == DT_SYMTAB)
			*symbols = target;
		if (tag == DT_STRTAB)
			*strings = target;
		if (!count && (tag == DT_HASH || tag == DT_GNU_HASH)) {
			opimg_window_open(&hash, image, target, OPIMG_IN_ORDER);
			count = tag == DT_HASH ? word_at(&hash, 1) : count_by_gnu_hash(&hash);
		}
	}
	symbols->size = OP_MIN(symbols->size, count * opimg_sizeof(image, Sym));
}
