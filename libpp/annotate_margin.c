#include "libpp/annotate_margin.h"

#include <inttypes.h>

#include <opscope/text.h>

#include "libpp/terminal.h"
#include "libpp/writers.h"

#define COUNT_WIDTH 6
#define PERCENT_WIDTH 7
#define MAX_BARE_EVENTS 3

/* A title is the words of an event's name, one above the other. */
#define WORD_BREAKS "_-:./"
#define MAX_WORDS 6
#define WORD_WIDTH 7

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

static void put_mean(FILE *out, const struct pp_column *column, const struct pp_amount *by_class)
{
	char text[PP_QUOTIENT_SIZE];

	fprintf(out, "%*s", column->width, pp_format_mean(text, by_class[column->class]));
}

static const char *short_name(const struct pp_margin *margin, const struct pp_event *event)
{
	return event->name + margin->prefix;
}

/* The @index'th word of @name, or NULL. */
static const char *word_of(const char *name, size_t index, int *size)
{
	for (;; index--) {
		name += strspn(name, WORD_BREAKS);

		const size_t length = strcspn(name, WORD_BREAKS);

		*size = (int)OP_MIN(length, (size_t)WORD_WIDTH);
		if (!length || !index)
			return length ? name : NULL;
		name += length;
	}
}

static size_t count_words(const char *name, int *widest)
{
	size_t count = 0;

	for (int size; count < MAX_WORDS && word_of(name, count, &size); count++)
		*widest = OP_MAX(*widest, size);
	return count;
}

static void survey_events(struct pp_margin *margin)
{
	const char *first = pp_class_event(margin->profile, 0)->name;
	size_t nr_events = 1, shared = strlen(first);

	for (uint32_t class = 0; class < margin->nr_classes; class ++) {
		const struct pp_event *event = pp_class_event(margin->profile, class);

		nr_events += class && event != pp_class_event(margin->profile, class - 1);
		margin->is_titled |= event->has_mean || nr_events > MAX_BARE_EVENTS;
		while (shared && (strncmp(first, event->name, shared) != 0 ||
				  !strchr(WORD_BREAKS, first[shared - 1]) || !event->name[shared]))
			shared--;
	}
	margin->prefix = shared;
}

static int add_column(struct pp_margin *margin, struct pp_column column, const char *title,
		      int width, __typeof__(column.put) put)
{
	column.title = title;
	column.width = width;
	column.put = put;
	column.is_first = put == put_count;
	return op_vec_push(&margin->columns, column);
}

static int add_class(struct pp_margin *margin, uint32_t class)
{
	const struct pp_event *event = pp_class_event(margin->profile, class);
	const struct pp_column column = { .class = class,
					  .total = margin->profile->classes.at[class].total,
					  .event = event };
	const char *title = pp_shows_weight(event) ? pp_count_title(event) : "count";
	int width = snprintf(NULL, 0, "%" PRIu64, pp_shown_count(event, column.total));

	width = OP_MAX(width, margin->is_titled ? (int)strlen(title) : COUNT_WIDTH);
	if (margin->is_titled)
		count_words(short_name(margin, event), &width);
	if (add_column(margin, column, title, width, put_count) < 0)
		return -ENOMEM;
	if (margin->is_titled && !event->has_mean && event != pp_class_event(margin->profile, 0))
		return 0;
	if (add_column(margin, column, "%", PERCENT_WIDTH, put_percent) < 0)
		return -ENOMEM;
	return event->has_mean ? add_column(margin, column, "mean", PP_MEAN_WIDTH, put_mean) : 0;
}

int pp_margin_init(struct pp_margin *margin, const struct pp_profile *profile, struct op_error *err)
{
	*margin = (struct pp_margin){
		.by_class = calloc(profile->classes.count, sizeof(*margin->by_class)),
		.nr_classes = (uint32_t)profile->classes.count,
		.profile = profile,
	};
	if (!margin->by_class)
		return op_nomem(err);
	survey_events(margin);
	for (uint32_t class = 0; class < margin->nr_classes; class ++)
		if (add_class(margin, class) < 0)
			return op_nomem(err);
	return 0;
}

void pp_margin_put_legend(const struct pp_margin *margin, FILE *out)
{
	if (!margin->is_titled)
		return;
	fputs("\nThe margin, from the left:", out);
	op_vec_each(column, &margin->columns) {
		if (column->is_first) {
			fputs("\n  ", out);
			op_put_printable(out, column->event->name);
		}
		fprintf(out, "%s %s", column->is_first ? ":" : ",", column->title);
		if (column->put == put_count || !column->event->has_mean)
			continue;
		fputs(column->put == put_mean ? " " : " of all ", out);
		op_put_printable(out, column->event->unit);
	}
	fputc('\n', out);
}

/* Titles end on the same line: that @height above the figures. */
static void put_word(const struct pp_margin *margin, const struct pp_column *column, size_t height,
		     FILE *out)
{
	const char *name = short_name(margin, column->event);
	char text[WORD_WIDTH + 1] = "";
	int size = 0;
	const size_t count = column->is_first ? count_words(name, &size) : 0;
	const char *word = height <= count ? word_of(name, count - height, &size) : NULL;

	for (int i = 0; word && i < size; i++)
		text[i] = (char)(word[i] >= ' ' && word[i] <= '~' ? word[i] : '?');
	fprintf(out, "%*s ", column->width, text);
}

void pp_margin_put_titles(const struct pp_margin *margin, FILE *out)
{
	size_t height = 0;
	int widest = 0;

	if (!margin->is_titled)
		return;
	op_vec_each(column, &margin->columns) {
		const size_t count = count_words(short_name(margin, column->event), &widest);

		height = OP_MAX(height, count);
	}
	for (; height; height--) {
		op_vec_each(column, &margin->columns)
			put_word(margin, column, height, out);
		fputs(":\n", out);
	}
	op_vec_each(column, &margin->columns)
		fprintf(out, "%*s ", column->width, column->title);
	fputs(":\n", out);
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

static void put_columns(struct pp_margin *margin, FILE *out)
{
	const struct pp_options *options = margin->profile->options;

	op_vec_each(column, &margin->columns) {
		pp_mark_share(out, options, margin->by_class[column->class].weight,
			      column->total.weight);
		if (margin->is_titled && !pp_amount_any(margin->by_class[column->class]))
			fprintf(out, "%*s", column->width, ".");
		else
			column->put(out, column, margin->by_class);
		pp_mark(out, options, PP_MARK_PLAIN);
		if (column + 1 < margin->columns.at + margin->columns.count)
			fputc(' ', out);
	}
	clear(margin);
}

/* Away from the titles, each figure needs its name. */
static void put_named_figures(struct pp_margin *margin, FILE *out)
{
	const char *joint = "";
	char mean[PP_QUOTIENT_SIZE];

	op_vec_each(column, &margin->columns) {
		const struct pp_amount amount = margin->by_class[column->class];

		if (!column->is_first || !pp_amount_any(amount))
			continue;
		fputs(joint, out);
		pp_put_commented(out, short_name(margin, column->event));
		fprintf(out, " %" PRIu64 " (%.1f%%", pp_shown_count(column->event, amount),
			pp_percent(amount.weight, column->total.weight));
		if (column->event->has_mean)
			fprintf(out, ", mean %s", pp_format_mean(mean, amount));
		fputc(')', out);
		joint = ", ";
	}
	clear(margin);
}

void pp_margin_put_last_figures(struct pp_margin *margin, FILE *out)
{
	if (margin->is_titled)
		put_named_figures(margin, out);
	else
		put_columns(margin, out);
}

void pp_margin_put_figures(struct pp_margin *margin, FILE *out)
{
	pp_margin_put_last_figures(margin, out);
	fputc(' ', out);
}

void pp_margin_put(struct pp_margin *margin, FILE *out)
{
	if (is_blank(margin)) {
		op_vec_each(column, &margin->columns)
			fprintf(out, "%*s ", column->width, "");
	} else {
		put_columns(margin, out);
		fputc(' ', out);
	}
	fputc(':', out);
	pp_mark(out, margin->profile->options, PP_MARK_BODY);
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
