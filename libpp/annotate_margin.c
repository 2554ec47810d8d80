#include "libpp/annotate_margin.h"

#include <inttypes.h>

#include <opscope/text.h>

#include "libpp/writers.h"

#define COUNT_WIDTH 6
#define PERCENT_WIDTH 7

int pp_ledger_add(struct op_table *ledger, const struct pp_entry *entry)
{
	const struct pp_entry mark = { entry->position, entry->subject, PP_NONE, { 0 } };
	struct pp_entry *sum = op_table_get(ledger, &mark) ? op_table_get(ledger, entry) : NULL;

	if (!sum)
		return -ENOMEM;
	pp_amount_add(&sum->amount, entry->amount.samples, entry->amount.weight);
	return 0;
}

static void put_count(FILE *out, const struct pp_column *column, const struct pp_amount *by_class)
{
	fprintf(out, "%*" PRIu64, column->width,
		pp_shown_count(column->event, by_class[column->class]));
}

static void put_percent(FILE *out, const struct pp_column *column, const struct pp_amount *by_class)
{
	char text[PP_PERCENT_SIZE];

	fputs(pp_format_percent(text, by_class[column->class].weight, column->total.weight), out);
}

int pp_margin_init(struct pp_margin *margin, const struct pp_profile *profile, struct op_error *err)
{
	*margin = (struct pp_margin){
		.by_class = calloc(profile->classes.count, sizeof(*margin->by_class)),
		.nr_classes = (uint32_t)profile->classes.count,
	};
	if (!margin->by_class)
		return op_nomem(err);
	for (uint32_t class = 0; class < margin->nr_classes; class ++) {
		const struct pp_amount total = profile->classes.at[class].total;
		const struct pp_event *event = pp_class_event(profile, class);
		const int digits = snprintf(NULL, 0, "%" PRIu64, pp_shown_count(event, total));
		const struct pp_column count = { put_count, OP_MAX(digits, COUNT_WIDTH), class,
						 total, event };
		const struct pp_column percent = { put_percent, PERCENT_WIDTH, class, total,
						   event };

		if (op_vec_push(&margin->columns, count) < 0 ||
		    op_vec_push(&margin->columns, percent) < 0)
			return op_nomem(err);
	}
	return 0;
}

void pp_margin_free(struct pp_margin *margin)
{
	op_vec_free(&margin->columns);
	free(op_take(&margin->by_class));
}

void pp_margin_add(struct pp_margin *margin, const struct op_table *ledger, uint32_t subject,
		   uint64_t position)
{
	struct pp_entry key = { position, subject, PP_NONE, { 0 } };

	if (!op_table_find(ledger, &key))
		return;
	for (key.class = 0; key.class < margin->nr_classes; key.class ++) {
		const struct pp_entry *entry = op_table_find(ledger, &key);

		if (entry)
			pp_amount_add(&margin->by_class[key.class], entry->amount.samples,
				      entry->amount.weight);
	}
}

void pp_margin_add_row(struct pp_margin *margin, const struct pp_row *row)
{
	for (const struct pp_cell *cell = row->cells; cell < row->cells + row->nr_cells; cell++)
		pp_amount_add(&margin->by_class[cell->class], cell->amount.samples,
			      cell->amount.weight);
}

static void clear(struct pp_margin *margin)
{
	memset(margin->by_class, 0, margin->nr_classes * sizeof(*margin->by_class));
}

double pp_margin_peak(struct pp_margin *margin)
{
	double peak = 0;

	op_vec_each(column, &margin->columns)
		peak = OP_MAX(peak, pp_percent(margin->by_class[column->class].weight,
					       column->total.weight));
	clear(margin);
	return peak;
}

static bool is_blank(const struct pp_margin *margin)
{
	for (uint32_t class = 0; class < margin->nr_classes; class ++)
		if (pp_amount_any(margin->by_class[class]))
			return false;
	return true;
}

void pp_margin_put_figures(struct pp_margin *margin, FILE *out)
{
	op_vec_each(column, &margin->columns) {
		column->put(out, column, margin->by_class);
		fputc(' ', out);
	}
	clear(margin);
}

void pp_margin_put(struct pp_margin *margin, FILE *out)
{
	if (is_blank(margin)) {
		op_vec_each(column, &margin->columns)
			fprintf(out, "%*s ", column->width, "");
	} else {
		pp_margin_put_figures(margin, out);
	}
	fputc(':', out);
}

void pp_margin_put_total(struct pp_margin *margin, FILE *out, const struct pp_row *row)
{
	fputs(" /* ", out);
	pp_put_commented(out, row->symbol->label);
	fputs(" total: ", out);
	pp_margin_add_row(margin, row);
	pp_margin_put_figures(margin, out);
	fputs("*/", out);
}

void pp_put_commented(FILE *out, const char *text)
{
	for (const char *at = text; *at;) {
		char character[5] = "";
		const size_t size = OP_MAX(op_utf8_length(at), 1);

		if (at > text && ((at[-1] == '*' && *at == '/') || (at[-1] == '/' && *at == '*')))
			fputc('\\', out);
		op_put_printable(out, memcpy(character, at, size));
		at += size;
	}
}
