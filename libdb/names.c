/*
 *	uint	number of names
 *	uint	image			these five for each name,
 *	uint	kind
 *	int	start, less the end of the one before
 *	uint	size
 *	int	address less start, less the same of the one before
 *	text				and then all their texts
 */
#include "libdb/names.h"

#define NR_NUMBERS 5

static int add_name(struct opdb_names *names, struct opdb_name name, size_t text_size)
{
	int text = op_pool_add_n(&names->texts, name.text, text_size);

	if (text < 0)
		return text;
	name.text = op_pool_text(&names->texts, (uint32_t)text);
	return op_vec_push(names, name);
}

int opdb_names_add(struct opdb_names *names, const struct opdb_name *name)
{
	return add_name(names, *name, name->text ? strlen(name->text) : 0);
}

void opdb_names_clear(struct opdb_names *names)
{
	names->count = 0;
	op_pool_clear(&names->texts);
}

void opdb_names_free(struct opdb_names *names)
{
	op_vec_free(names);
	op_pool_free(&names->texts);
}

static int compare_places(const struct opdb_name *a, const struct opdb_name *b)
{
	if (a->image != b->image)
		return OP_COMPARE(a->image, b->image);
	if (a->kind != b->kind)
		return OP_COMPARE(a->kind, b->kind);
	return OP_COMPARE(a->start, b->start);
}

/* Of those that start alike, the longest comes first. */
static int compare_names(const void *left, const void *right)
{
	const struct opdb_name *a = left, *b = right;
	int order = compare_places(a, b);

	if (order)
		return order;
	return a->size != b->size ? OP_COMPARE(b->size, a->size) : strcmp(a->text, b->text);
}

static bool holds(const struct opdb_name *name, const struct opdb_name *place)
{
	return name->image == place->image && name->kind == place->kind &&
	       place->start - name->start < name->size;
}

/* Whether @name adds nothing to @before, and would only hide the rest of it from a search. */
static bool repeats(const struct opdb_name *before, const struct opdb_name *name)
{
	return holds(before, name) && name->size <= before->size - (name->start - before->start);
}

void opdb_names_sort(struct opdb_names *names)
{
	size_t kept = 0;

	op_vec_sort(names, compare_names);
	op_vec_each(name, names)
		if (!kept || !repeats(&names->at[kept - 1], name))
			names->at[kept++] = *name;
	names->count = kept;
}

const struct opdb_name *opdb_names_find(const struct opdb_names *names, uint32_t image,
					uint64_t offset)
{
	struct opdb_name place = { .image = image, .start = offset };
	size_t low = 0;

	for (place.kind = OPDB_NAME_SYMBOL; place.kind <= OPDB_NAME_GAP; place.kind++) {
		for (size_t high = names->count; low < high;) {
			size_t middle = low + (high - low) / 2;

			if (compare_places(&names->at[middle], &place) <= 0)
				low = middle + 1;
			else
				high = middle;
		}
		if (low && holds(&names->at[low - 1], &place))
			return &names->at[low - 1];
	}
	return NULL;
}

void opdb_names_encode(const struct opdb_names *names, struct op_buf *out)
{
	uint64_t end = 0, bias = 0;

	op_put_uint(out, names->count);
	op_vec_each(name, names) {
		op_put_uint(out, name->image);
		op_put_uint(out, name->kind);
		op_put_step(out, &end, name->start);
		op_put_uint(out, name->size);
		op_put_step(out, &bias, name->address - name->start);
		end += name->size;
	}
	op_vec_each(name, names)
		op_put_text(out, name->text);
}

int opdb_names_decode(struct opdb_names *names, const struct opdb_ids *images, struct op_cursor *in)
{
	size_t count = op_get_below(in, in->left / NR_NUMBERS + 1);
	struct op_cursor numbers = *in;
	uint64_t end = 0, bias = 0;

	op_get_record(in, count * NR_NUMBERS, NULL, 0);
	for (; count && !in->failed; count--) {
		struct opdb_name name;
		size_t text_size;

		name.image = opdb_translate(images, op_get_uint(&numbers));
		name.kind = (uint32_t)op_get_uint(&numbers);
		name.start = op_get_step(&numbers, &end);
		name.size = op_get_uint(&numbers);
		name.address = name.start + op_get_step(&numbers, &bias);
		name.text = op_get_text(in, &text_size);
		end += name.size;
		if (name.text && name.image != OPDB_MISSING && name.kind <= OPDB_NAME_GAP &&
		    add_name(names, name, text_size) < 0)
			return -ENOMEM;
	}
	return in->failed ? -EBADMSG : 0;
}
