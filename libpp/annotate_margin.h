/* The figures beside a line of source or an instruction. */
#ifndef LIBPP_ANNOTATE_MARGIN_H
#define LIBPP_ANNOTATE_MARGIN_H

#include "libpp/profile.h"

/* A ledger holds an amount for each class at each place: an image's offset, or a file's line. */
struct pp_entry {
	uint64_t position;
	uint32_t subject;
	uint32_t class; /* PP_NONE marks a place that has entries */

	struct pp_amount amount;
};

#define PP_LEDGER OP_MAP(struct pp_entry, amount)

/* Gives 0 or -ENOMEM. */
int pp_ledger_add(struct op_table *ledger, const struct pp_entry *entry);

/* A column may draw on any of a line's classes, so it can be a ratio or a mean as well. */
struct pp_column {
	void (*put)(FILE *out, const struct pp_column *column, const struct pp_amount *by_class);
	const char *title;
	int width;
	uint32_t class;
	struct pp_amount total; /* of that class */
	const struct pp_event *event;
	bool is_first; /* of its class */
};

struct pp_margin {
	OP_VEC(struct pp_column) columns;
	struct pp_amount *by_class; /* of the line in the making */
	uint32_t nr_classes;
	const struct pp_profile *profile;
	bool is_titled; /* it has many events or a mean, so OProfile's bare pairs will not do */
	size_t prefix;	/* the leading words that the names of all its events share */
};

/*
 * Gives each class a count and a percentage. If it is titled, only the first event and those with a
 * mean get the percentage. A zeroed one can be freed.
 */
int pp_margin_init(struct pp_margin *margin, const struct pp_profile *profile,
		   struct op_error *err);
void pp_margin_free(struct pp_margin *margin);

/* These write nothing unless it is titled. */
void pp_margin_put_legend(const struct pp_margin *margin, FILE *out);
void pp_margin_put_titles(const struct pp_margin *margin, FILE *out);

/* These add to the line in the making. */
void pp_margin_add(struct pp_margin *margin, const struct op_table *ledger, uint32_t subject,
		   uint64_t position);
void pp_margin_add_row(struct pp_margin *margin, const struct pp_row *row);

/* The rest use that line up. This one gives its largest percentage of any class. */
double pp_margin_peak(struct pp_margin *margin);
/* Blank if it has no samples; ends with a colon. */
void pp_margin_put(struct pp_margin *margin, FILE *out);
/* These are alike, but only the first ends with a space. */
void pp_margin_put_figures(struct pp_margin *margin, FILE *out);
void pp_margin_put_last_figures(struct pp_margin *margin, FILE *out);

/* A comment, after a space, with a function's name and total. */
void pp_margin_put_total(struct pp_margin *margin, FILE *out, const struct pp_row *row);

/* As op_put_printable(), for text that must not open or close a C comment. */
void pp_put_commented(FILE *out, const char *text);

#endif
