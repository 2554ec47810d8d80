/* An archive's sources: the files behind every instruction of the functions that it refers to. */
#include <opscope/file.h>

#include "libimage/elf.h"
#include "libpp/archive_state.h"

#define MAX_FUNCTION_SIZE (1 << 20)

static int note_source(struct pp_sources *sources, uint32_t image, uint64_t offset)
{
	const struct pp_place *chain;
	struct pp_place place;

	if (pp_lines_find(sources->lines, image, offset, &place) < 0 ||
	    (place.file && pp_sources_note(sources, &place, image, offset) < 0))
		return -ENOMEM;

	const int count = pp_lines_inlines(sources->lines, image, offset, &chain);

	for (int i = 1; i < count; i++)
		if (chain[i].file && pp_sources_note(sources, &chain[i], image, offset) < 0)
			return -ENOMEM;
	return OP_MIN(count, 0);
}

/* Annotated assembly also shows the source of instructions that have no samples. */
static int note_function(struct pp_sources *sources, const struct opdb_name *name)
{
	const struct pp_binary *binary = &sources->lines->binaries.at[name->image];
	struct opimg_place place, last = { 0 };
	uint64_t address;

	for (uint64_t at = 0; at < OP_MIN(name->size, MAX_FUNCTION_SIZE); at++) {
		if (!pp_binary_address(binary, name->start + at, &address) ||
		    !opimg_line_at(binary->lines, address, &place) || place.file == last.file)
			continue;
		last = place;
		if (note_source(sources, name->image, name->start + at) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int note_sources(struct pp_archiving *archiving, struct pp_sources *sources)
{
	OP_AUTO(op_table_free) struct op_table functions = OP_SET(const struct opdb_name *);

	op_table_each(struct pp_code_place, place, &archiving->places) {
		const uint32_t image = (uint32_t)place->image;

		if (!archiving->images[image].is_copied ||
		    !archiving->lines.binaries.at[image].lines)
			continue;

		const struct opdb_name *name =
			opdb_reader_name(archiving->selection.reader, image, place->offset);

		if (note_source(sources, image, place->offset) < 0 ||
		    (name && !op_table_find(&functions, &name) &&
		     (!op_table_get(&functions, &name) || note_function(sources, name) < 0)))
			return -ENOMEM;
	}
	return 0;
}

static int copy_source(struct pp_archiving *archiving, struct pp_sources *sources,
		       struct pp_source_file *source)
{
	char place[PATH_MAX];
	int rc = 0;

	if (pp_source_load(sources, source) < 0)
		return op_nomem(archiving->err);

	OP_AUTO_FREE char *bytes = op_take(&source->bytes);

	if (!bytes)
		return 0;
	if (op_path(place, "/%s", source->path + (source->path[0] == '/')) == 0)
		rc = pp_archive_put(archiving, place, source->path, -1, bytes, &source->stat);
	if (rc == 0)
		op_notice(archiving->log,
			  "source %s is left out: its path has no place in an archive",
			  source->path);
	archiving->nr_sources += rc > 0;
	return OP_MIN(rc, 0);
}

int pp_archive_sources(struct pp_archiving *archiving)
{
	OP_AUTO(pp_sources_free) struct pp_sources sources;

	pp_sources_init(&sources, &archiving->options->search, &archiving->lines);
	sources.keeps_bytes = true;
	if (note_sources(archiving, &sources) < 0)
		return op_nomem(archiving->err);
	op_table_each(struct pp_source_file, source, &sources.table)
		if (copy_source(archiving, &sources, source) < 0)
			return op_failure(archiving->err->code);
	pp_sources_sum_up(&sources);
	return 0;
}
