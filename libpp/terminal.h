/*
 * Text on a terminal. Writers put marks in their lines, and a stream in front of the terminal turns
 * those into colours, cuts and indents. Marks are control characters, which no name can hold once
 * it is printable. Anywhere else no mark is written, so the bytes depend on nothing around us.
 */
#ifndef LIBPP_TERMINAL_H
#define LIBPP_TERMINAL_H

#include "libpp/options.h"

/* A colour lasts until the next, or the end of the line. */
enum pp_mark {
	PP_MARK_BODY = 1, /* what does not fit goes on under this place */
	PP_MARK_CUT,	  /* the text from there to here may be cut short instead */
	PP_MARK_PLAIN,
	PP_MARK_TITLE,
	PP_MARK_HOT,
	PP_MARK_BETTER,
};

/* Fills in the options' screen if the report is text, and goes to @out, and that is a terminal. */
void pp_find_screen(struct pp_options *options, FILE *out);

/* The stream to write to in place of @out, which is @out if there is no screen. NULL for ENOMEM. */
FILE *pp_screen_open(const struct pp_options *options, FILE *out);
/* Gives @result, or fails for want of memory. */
int pp_screen_close(FILE *stream, FILE *out, int result, struct op_error *err);

static inline void pp_mark(FILE *out, const struct pp_options *options, enum pp_mark mark)
{
	if (options->screen.columns)
		fputc((int)mark, out);
}

/* Colours what follows, if @part is a large share of @whole. */
void pp_mark_share(FILE *out, const struct pp_options *options, uint64_t part, uint64_t whole);

/* The columns that op_put_printable() fills with @text, in any locale. */
size_t pp_text_width(const char *text);

/* As op_put_printable(), but ends with "..." what is wider than @width. Gives the columns. */
size_t pp_put_cut(FILE *out, const char *text, size_t width);

/* As pp_put_cell(), but narrower on a narrow screen, and there cut unless names are long. */
void pp_put_name_cell(FILE *out, const struct pp_options *options, const char *text, size_t width);

/* The name that ends a row, but for a short note: it is cut to what room is left. */
void pp_put_last_name(FILE *out, const struct pp_options *options, const char *text);

#endif
