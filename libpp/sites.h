/* The sites that views meet in counts and rows, as frames with names. */
#ifndef LIBPP_SITES_H
#define LIBPP_SITES_H

#include "libpp/symbols.h"

/* Set the selection and zero the rest. Stacks and names are read when they are first needed. */
struct pp_sites {
	struct pp_selection *selection;
	struct pp_symbols symbols;
	struct op_table places;
	bool is_loaded;
	uint32_t commit;     /* during pp_each_row(), that of the row */
	bool takes_any_site; /* pp_each_row() then selects by time, process, thread and CPU alone */
};

int pp_sites_load(struct pp_sites *sites, struct op_error *err);
void pp_sites_free(struct pp_sites *sites);

enum opd_grain pp_grain(const struct pp_options *options);

struct pp_frame {
	struct opd_frame shown; /* as a view gets it */
	const char *label;	/* its symbol, or "image+0xOFFSET"; "" for site 0 */
	struct pp_source source;
	bool is_data;
};

int pp_site_describe(struct pp_sites *sites, uint64_t site, struct pp_frame *frame,
		     struct op_error *err);

/* Fails unless @site is 0 or one that a count, a row or a frame may have given. */
int pp_site_check(struct pp_sites *sites, uint64_t site, struct op_error *err);

/* The rest need the sites loaded. This one gives 0 for want of memory. */
uint64_t pp_site_of_count(struct pp_sites *sites, const struct opdb_count *count);

/* Whether the options want a row at @site, its process, thread and CPU apart. Or -ENOMEM. */
int pp_site_is_wanted(struct pp_sites *sites, uint64_t site);

/* NULL for site 0. */
const struct opdb_context *pp_site_context(const struct pp_sites *sites, uint64_t site);

#endif
