#include <opscope/text.h>

#include "libop/memory_stream.h"
#include "libpp/annotate_state.h"
#include "libpp/details.h"
#include "libpp/disassembler.h"
#include "libpp/losses.h"
#include "libpp/preamble.h"
#include "libpp/sessions.h"

static bool is_about_files(const struct pp_annotate_options *options)
{
	return options->output_dir || pp_filters_files(options);
}

static int settle(struct pp_annotate_options *options, struct op_error *err)
{
	if (!options->source && !options->assembly) {
		options->source = true;
		options->assembly = !is_about_files(options) && pp_disassembler_check(err) == 0;
	}
	options->assembly |= options->has_objdump_params;
	if (options->base_dirs.count && !options->search_dirs.count &&
	    pp_list_add(&options->search_dirs, ".", err) < 0)
		return op_failure(err->code);
	options->report.by_symbol = options->report.details = true;
	options->report.merge |= PP_MERGE_LIB;
	return options->assembly ? pp_disassembler_check(err) : 0;
}

static int add_addresses(struct pp_annotation *annotation)
{
	const struct pp_profile *profile = &annotation->profile;

	for (size_t i = 0; i < profile->parts.nr_cells; i++) {
		const struct pp_cell *cell = &profile->parts.cells[i];
		const uint64_t image = pp_symbol(&profile->symbols, cell->symbol)->image;
		const struct pp_entry entry = { cell->offset, (uint32_t)image, cell->class,
						cell->amount };

		if (pp_ledger_add(&annotation->by_offset, &entry) < 0)
			return op_nomem(annotation->err);
	}
	return 0;
}

int pp_put_opening(struct pp_annotation *annotation, FILE *out)
{
	OP_AUTO_FREE char *preamble = NULL;
	size_t size;
	FILE *draft = op_open_memory(&preamble, &size);

	if (!draft)
		return -ENOMEM;
	pp_put_preamble(draft, &annotation->profile);
	pp_margin_put_legend(&annotation->margin, draft);
	if (fclose(draft) != 0)
		return -ENOMEM;
	fputs("/* \n * Command line:", out);
	for (const char *const *word = annotation->options->command; word && *word; word++) {
		fputc(' ', out);
		pp_put_commented(out, *word);
	}
	fputs("\n * \n", out);

	struct op_lines lines = { .rest = preamble };

	for (const char *line; (line = op_next_line(&lines));) {
		fputs(" * ", out);
		pp_put_commented(out, line);
		fputc('\n', out);
	}
	fputs(" */\n", out);
	return 0;
}

void pp_put_unshown(struct pp_annotation *annotation, FILE *out, const char *title)
{
	const struct pp_selection *selection = &annotation->selection;

	if (!annotation->unshown.count)
		return;
	fprintf(out, "/* \n * %s:\n * \n", title);
	op_table_each(struct pp_entry, entry, &annotation->unshown) {
		if (entry->class != PP_NONE)
			continue;
		fputs(" * ", out);
		pp_margin_add(&annotation->margin, &annotation->unshown, entry->subject, 0);
		pp_margin_put_figures(&annotation->margin, out);
		pp_put_commented(
			out,
			pp_text(selection, opdb_image(selection->catalog, entry->subject)->path));
		fputc('\n', out);
	}
	fputs(" */\n", out);
}

static int read_samples(struct pp_annotation *annotation)
{
	OP_AUTO(op_table_free) struct op_table losses = { 0 };
	const struct pp_options *options = &annotation->options->report;
	struct pp_selection *selection = &annotation->selection;
	struct op_error *err = annotation->err;

	pp_sessions_note_hidden(&options->spec, annotation->log);
	if (pp_select(selection, options, err) < 0 || pp_losses_sum(&losses, selection, err) < 0)
		return op_failure(err->code);
	pp_hide_details(selection, annotation->log);

	const int rc = pp_profile_build(&annotation->profile, selection, err);

	pp_losses_warn(&losses, selection, annotation->log);
	return rc < 0 ? rc : add_addresses(annotation);
}

static void drop_annotation(struct pp_annotation *annotation)
{
	op_table_free(&annotation->by_offset);
	op_table_free(&annotation->unshown);
	pp_margin_free(&annotation->margin);
	pp_sources_free(&annotation->sources);
	pp_lines_free(&annotation->lines);
	pp_profile_free(&annotation->profile);
	pp_selection_free(&annotation->selection);
}

int pp_annotate(struct pp_annotate_options *options, FILE *out, const struct op_log *log,
		struct op_error *err)
{
	OP_AUTO(drop_annotation)
	struct pp_annotation annotation = {
		.options = options,
		.log = log,
		.err = err,
		.by_offset = PP_LEDGER,
		.unshown = PP_LEDGER,
	};

	if (settle(options, err) < 0 || read_samples(&annotation) < 0 ||
	    pp_lines_init(&annotation.lines, &annotation.selection, log, err) < 0 ||
	    pp_margin_init(&annotation.margin, &annotation.profile, err) < 0)
		return op_failure(err->code);
	pp_sources_init(&annotation.sources, options, &annotation.lines);
	return options->assembly ? pp_annotate_assembly(&annotation, out)
				 : pp_annotate_source(&annotation, out);
}
