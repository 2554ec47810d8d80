/*
 * The parts of the HTML report's data, as page/data.js has them. They write plain JSON, and
 * write_html.c makes the whole of it safe to embed.
 */
#ifndef LIBPP_WRITE_HTML_H
#define LIBPP_WRITE_HTML_H

#include "libpp/page.h"

struct pp_finding {
	const char *title;
	const char *counted; /* what the value is a sum of, or NULL */
	double count;
	uint32_t subject, context, unit;     /* in the texts */
	double value, share;		     /* NAN for no share */
	uint32_t view, row, event, function; /* each may be PP_NONE */
	bool is_own;			     /* its stack has the program's own code */
	bool is_outdone;		     /* by a row whose stack has none */
};

struct pp_html {
	FILE *out;
	struct pp_page *page;
	const struct pp_writer *writers; /* one for each side */
	struct op_features *features;	 /* NULL in a comparison */
	struct op_log notices;		 /* what it is told goes into the page */
	struct op_error *err;

	OP_VEC(struct pp_finding) findings;
	struct op_pool texts;
	size_t nr_views;
};

/* Each writes members of the data, with a comma before each. */
void pp_html_about(const struct pp_html *html);
void pp_html_stacks(const struct pp_html *html);
int pp_html_sources(struct pp_html *html);
int pp_html_views(struct pp_html *html);
int pp_html_lanes(struct pp_html *html);
int pp_html_findings(struct pp_html *html); /* after the views */

/* Keeps the texts of a finding. Gives 0 or -ENOMEM. */
int pp_html_word(struct pp_html *html, struct pp_finding *finding, const char *subject,
		 const char *context, const char *unit);

/* The @index'th item of a list of numbers. */
void pp_html_item(FILE *out, size_t index, uint64_t number);
/* Members that are not the first. An id may be PP_NONE. */
void pp_html_text(FILE *out, const char *key, const char *text);
void pp_html_id(FILE *out, const char *key, uint32_t id);

/* From page/embed.sh: the whole page, with PP_DATA_PLACE where its data goes. */
extern const unsigned char pp_page_template[];
#define PP_DATA_PLACE "@DATA@"

#endif
