#include "libpp/symbols.h"

#include <inttypes.h>
#include <limits.h>

int pp_symbols_init(struct pp_symbols *symbols, struct pp_selection *selection,
		    struct op_error *err)
{
	*symbols = (struct pp_symbols){
		.selection = selection,
		.table = OP_MAP(struct pp_symbol, label),
	};
	return opdb_reader_load_names(selection->reader, err);
}

void pp_symbols_free(struct pp_symbols *symbols)
{
	op_table_free(&symbols->table);
	op_pool_free(&symbols->labels);
	pp_demangler_free(&symbols->demangler);
}

static bool has_offsets(const struct opdb_image *image)
{
	return image->kind != OPDB_IMAGE_NONE && image->kind != OPDB_IMAGE_MARKER;
}

static int add_label(struct pp_symbols *symbols, const struct pp_symbol *symbol)
{
	const struct pp_selection *selection = symbols->selection;
	const struct opdb_image *image = opdb_image(selection->catalog, (uint32_t)symbol->image);
	const char *path = pp_shown_path(selection->options, pp_text(selection, image->path));
	const struct opdb_name *range = symbol->range;
	char label[PATH_MAX + sizeof("+0x0123456789abcdef")];

	if (range && range->kind == OPDB_NAME_SYMBOL && range->text[0])
		return op_pool_add(&symbols->labels,
				   pp_demangle(&symbols->demangler, selection->options->demangling,
					       range->text));
	if (!has_offsets(image))
		return op_pool_add(&symbols->labels, path);
	snprintf(label, sizeof(label), "%.*s+0x%" PRIx64, PATH_MAX, path, symbol->offset);
	return op_pool_add(&symbols->labels, label);
}

static bool is_listed(const struct pp_list *list, const struct pp_symbol *symbol)
{
	return pp_list_has(list, symbol->label) ||
	       (symbol->range && pp_list_has(list, symbol->range->text));
}

static int describe(struct pp_symbols *symbols, struct pp_symbol *symbol)
{
	const struct pp_options *options = symbols->selection->options;
	int label = add_label(symbols, symbol);

	if (label < 0)
		return label;
	symbol->label_id = (uint32_t)label;
	symbol->label = op_pool_text(&symbols->labels, symbol->label_id);
	symbol->wanted =
		!is_listed(&options->exclude_symbols, symbol) &&
		(!options->include_symbols.count || is_listed(&options->include_symbols, symbol));
	return 0;
}

int pp_symbols_find(struct pp_symbols *symbols, uint32_t image, uint64_t offset)
{
	const struct pp_selection *selection = symbols->selection;
	const struct opdb_name *range = opdb_reader_name(selection->reader, image, offset);

	if (range && symbols->table.count && pp_symbol(symbols, symbols->last)->range == range)
		return (int)symbols->last;

	struct pp_symbol key = { .image = image, .offset = offset, .range = range };

	if (range)
		key.offset = range->start;
	if (!has_offsets(opdb_image(selection->catalog, image)) &&
	    (!range || range->kind != OPDB_NAME_SYMBOL))
		key = (struct pp_symbol){ .image = image };

	struct pp_symbol *symbol = op_table_get(&symbols->table, &key);

	if (!symbol || (!symbol->label && describe(symbols, symbol) < 0))
		return -ENOMEM;
	symbols->last = op_table_id(&symbols->table, symbol);
	return (int)symbols->last;
}
