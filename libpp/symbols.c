#include "libpp/symbols.h"

#include <inttypes.h>
#include <limits.h>

#include "libpp/lines.h"

int pp_symbols_init(struct pp_symbols *symbols, struct pp_selection *selection,
		    struct op_error *err)
{
	const struct pp_options *options = selection->options;

	*symbols = (struct pp_symbols){
		.selection = selection,
		.table = OP_MAP(struct pp_symbol, raw),
		.with_lines = options->debug_info || pp_sorts_by(options, PP_SORT_DEBUG),
	};
	return opdb_reader_load_names(selection->reader, err);
}

void pp_symbols_free(struct pp_symbols *symbols)
{
	op_table_free(&symbols->table);
	op_pool_free(&symbols->labels);
	pp_demangler_free(&symbols->demangler);
	op_vec_free(&symbols->chain);
}

static bool has_offsets(const struct opdb_image *image)
{
	return image->kind != OPDB_IMAGE_NONE && image->kind != OPDB_IMAGE_MARKER;
}

/* Without the mark that a variable's has. */
static uint64_t plain_offset(uint64_t offset)
{
	return opdb_is_data(offset) ? offset - OPDB_DATA : offset;
}

/* The session's lines, if this image can have any. */
static struct pp_lines *lines_for(const struct pp_symbols *symbols, uint32_t image, bool wanted)
{
	const struct pp_selection *selection = symbols->selection;

	return wanted && has_offsets(opdb_image(selection->catalog, image)) ? selection->lines
									    : NULL;
}

static int add_label(struct pp_symbols *symbols, const struct pp_symbol *symbol)
{
	const struct pp_selection *selection = symbols->selection;
	const struct opdb_image *image = opdb_image(selection->catalog, (uint32_t)symbol->image);
	const char *path = pp_shown_path(selection->options, pp_text(selection, image->path));
	char label[PATH_MAX + sizeof("+0x0123456789abcdef")];

	if (symbol->raw)
		return op_pool_add(&symbols->labels,
				   pp_demangle(&symbols->demangler, selection->options->demangling,
					       symbol->raw));
	if (!has_offsets(image))
		return op_pool_add(&symbols->labels, path);
	snprintf(label, sizeof(label), "%.*s+0x%" PRIx64, PATH_MAX, path,
		 plain_offset(symbol->offset));
	return op_pool_add(&symbols->labels, label);
}

static bool is_listed(const struct pp_list *list, const struct pp_symbol *symbol)
{
	return pp_list_has(list, symbol->label) || (symbol->raw && pp_list_has(list, symbol->raw));
}

static int describe(struct pp_symbols *symbols, struct pp_symbol *symbol)
{
	const struct pp_options *options = symbols->selection->options;
	const struct opdb_name *range = symbol->range;

	symbol->raw = range && range->kind == OPDB_NAME_SYMBOL && range->text[0] ? range->text
										 : symbol->inlined;
	symbol->address = range ? range->address : plain_offset(symbol->offset);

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

static bool is_text_report(const struct pp_options *options)
{
	return options->debug_info &&
	       (!options->format || strcasecmp(options->format, "text") == 0);
}

static int find_opening(const struct pp_symbols *symbols, struct pp_symbol *symbol)
{
	const uint32_t image = (uint32_t)symbol->image;
	struct pp_lines *lines =
		lines_for(symbols, image, symbols->with_lines && !opdb_is_data(symbol->offset));
	struct pp_place place = { 0 };

	if (lines && pp_lines_opening(lines, image, symbol->offset, &place) < 0)
		return -ENOMEM;
	/* As OProfile does, text shows "file.c:0" for a static function without lines. */
	if (lines && !place.file && is_text_report(symbols->selection->options) &&
	    pp_binary_origin(&lines->binaries, image, symbol->offset, &place.file) < 0)
		return -ENOMEM;
	symbol->source = (struct pp_source){ place.file, place.line };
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

	if (!symbol || (!symbol->label &&
			(describe(symbols, symbol) < 0 || find_opening(symbols, symbol) < 0)))
		return -ENOMEM;
	symbols->last = op_table_id(&symbols->table, symbol);
	return (int)symbols->last;
}

uint64_t pp_link_address(const struct pp_selection *selection, uint32_t image, uint64_t offset)
{
	const struct opdb_name *range = opdb_reader_name(selection->reader, image, offset);

	return range ? range->address + (offset - range->start) : plain_offset(offset);
}

/* An image's inlined copies of a function are one symbol. */
static int find_inlined(struct pp_symbols *symbols, uint32_t image, uint64_t offset,
			const struct pp_place *place)
{
	const struct pp_symbol key = { .image = image, .inlined = place->raw_function };
	const uint64_t address = pp_link_address(symbols->selection, image, offset);
	struct pp_symbol *symbol = op_table_get(&symbols->table, &key);
	const bool is_new = symbol && !symbol->label;

	if (!symbol || (is_new && describe(symbols, symbol) < 0))
		return -ENOMEM;
	if (is_new || address < symbol->address)
		symbol->address = address;
	if (symbols->with_lines && place->file && place->line &&
	    (!symbol->source.file || place->line < symbol->source.line))
		symbol->source = (struct pp_source){ place->file, place->line };
	return (int)op_table_id(&symbols->table, symbol);
}

static int extend_chain(struct pp_symbols *symbols, int id)
{
	return id < 0 ? id : op_vec_push(&symbols->chain, (uint32_t)id);
}

int pp_symbols_chain(struct pp_symbols *symbols, uint32_t image, uint64_t offset,
		     const uint32_t **ids)
{
	struct pp_lines *lines = lines_for(symbols, image, symbols->selection->options->inlines);
	const struct pp_place *places = NULL;
	const int depth = lines ? pp_lines_inlines(lines, image, offset, &places) : 0;

	symbols->chain.count = 0;
	if (depth < 0 || extend_chain(symbols, pp_symbols_find(symbols, image, offset)) < 0)
		return -ENOMEM;
	/* The last place is the symbol itself. */
	for (int i = depth - 2; i >= 0; i--)
		if (places[i].raw_function &&
		    extend_chain(symbols, find_inlined(symbols, image, offset, &places[i])) < 0)
			return -ENOMEM;
	*ids = symbols->chain.at;
	return (int)symbols->chain.count;
}

int pp_symbols_innermost(struct pp_symbols *symbols, uint32_t image, uint64_t offset)
{
	const uint32_t *ids;
	const int depth = pp_symbols_chain(symbols, image, offset, &ids);

	return depth < 0 ? depth : (int)ids[depth - 1];
}

int pp_symbols_source(const struct pp_symbols *symbols, uint32_t image, uint64_t offset,
		      struct pp_source *source)
{
	struct pp_lines *lines =
		lines_for(symbols, image, symbols->with_lines && !opdb_is_data(offset));
	struct pp_place place = { 0 };

	if (lines && pp_lines_find(lines, image, offset, &place) < 0)
		return -ENOMEM;
	*source = (struct pp_source){ place.file, place.line };
	return 0;
}
