/*
 * One writer for each format and shape of report. They fail only for want of memory; whoever owns
 * the stream checks it for errors, once.
 */
#ifndef LIBPP_WRITERS_H
#define LIBPP_WRITERS_H

#include <limits.h>

#include "libpp/losses.h"
#include "libpp/ratios.h"
#include "libpp/tree.h"
#include "libpp/view.h"

struct pp_writer {
	FILE *out;
	const struct op_table *losses; /* of struct pp_loss */
	const struct pp_ratios *ratios;
	const struct op_log *log;
	struct op_error *err;
};

/* Seven characters, as OProfile writes them. */
#define PP_PERCENT_SIZE 16
const char *pp_format_percent(char text[PP_PERCENT_SIZE], uint64_t part, uint64_t whole);

#define PP_QUOTIENT_SIZE 32
const char *pp_format_quotient(char text[PP_QUOTIENT_SIZE], struct pp_quotient quotient);
#define PP_MEAN_WIDTH 7
const char *pp_format_mean(char text[PP_QUOTIENT_SIZE], struct pp_amount amount);
int pp_ratio_width(const struct pp_ratio *ratio);
void pp_put_ratio_legend(const struct pp_writer *writer, const struct pp_profile *profile);

/* How much wider than @usual a class's counts are. Weights are long. */
int pp_extra_width(const struct pp_profile *profile, size_t class, int usual);
void pp_put_repeated(FILE *out, const char *indent, const char *text, size_t times);

/* Pads to @width, with at least one space. */
void pp_put_cell(FILE *out, const char *text, size_t width);
#define PP_SOURCE_SIZE (PATH_MAX + sizeof(":4294967295"))
const char *pp_format_source(char text[PP_SOURCE_SIZE], const struct pp_options *options,
			     struct pp_source source);

#define PP_JSON_VERSION 1
void pp_json_string(FILE *out, const char *text);
/* Further members of an object: one event, and what is missing from it. @cuts may be NULL. */
void pp_json_side(const struct pp_writer *writer, const struct pp_selection *selection,
		  uint32_t event, struct pp_amount total, const struct pp_cuts *cuts);

/* Fields that are not the first, which may be NULL. These give 0 or -ENOMEM. */
int pp_csv_field(FILE *out, const char *text);
int pp_csv_code(FILE *out, const struct pp_options *options, const struct pp_symbol *symbol);
void pp_csv_code_titles(FILE *out, const struct pp_options *options);

/* Every label, made safe once: it may be in thousands of lines. */
struct pp_safe_labels {
	char *text;
	size_t *starts; /* by label, and one more for the end */
};

int pp_safe_labels_make(struct pp_safe_labels *safe, const struct op_pool *labels);
void pp_safe_labels_free(struct pp_safe_labels *labels);
void pp_put_safe_label(FILE *out, const struct pp_safe_labels *labels, uint32_t id);

/* The part of pp_text_profile() that follows the preamble, unless it is by symbol. */
int pp_text_summary(const struct pp_writer *writer, const struct pp_profile *profile);

int pp_text_profile(const struct pp_writer *writer, struct pp_profile *profile);
int pp_json_profile(const struct pp_writer *writer, struct pp_profile *profile);
int pp_csv_profile(const struct pp_writer *writer, struct pp_profile *profile);
int pp_xml_profile(const struct pp_writer *writer, struct pp_profile *profile);

int pp_folded_stacks(const struct pp_writer *writer, const struct pp_stacks *stacks);

/* This one reads for itself, and can fail for other causes. */
int pp_trace_write(const struct pp_writer *writer, struct pp_selection *selection);

int pp_text_tree(const struct pp_writer *writer, const struct pp_tree *tree);
int pp_json_tree(const struct pp_writer *writer, const struct pp_tree *tree);
int pp_csv_tree(const struct pp_writer *writer, const struct pp_tree *tree);

int pp_text_view(const struct pp_writer *writer, struct pp_view *view);
int pp_json_view(const struct pp_writer *writer, struct pp_view *view);
int pp_csv_view(const struct pp_writer *writer, struct pp_view *view);

#endif
