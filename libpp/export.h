/*
 * Every selected event's stacks, by address, with functions and lines: what the formats of other
 * viewers are written from. Everything is known by its index, in the order of arrival.
 */
#ifndef LIBPP_EXPORT_H
#define LIBPP_EXPORT_H

#include "libpp/cuts.h"
#include "libpp/lines.h"
#include "libpp/symbols.h"

struct pp_export_function {
	uint32_t image;
	uint32_t symbol;	/* or PP_NONE if it stands for inlined copies */
	const char *raw, *file; /* NULL if unknown */

	const char *name;
	uint32_t line; /* that opens it, or 0 */
};

struct pp_export_frame {
	uint32_t function;
	struct pp_source source;
};

struct pp_export_location {
	uint64_t image, offset;

	uint32_t first, count; /* in frames: the symbol's, and then those inlined into it */
	bool wanted;	       /* by --include-symbols and --exclude-symbols */
};

/* A node is known by its index + 1, and 0 is the root. Parents come before their children. */
struct pp_export_node {
	uint32_t parent, location;
};

/* A context, less what --merge leaves out. */
struct pp_export_owner {
	struct opdb_context context;
	uint32_t program; /* string: the application, or its group */
	uint32_t origin;  /* string: the host or label that a fleet is grouped by */
};

struct pp_export_sample {
	uint32_t owner, node;
	uint32_t event; /* index in the selection's events */
	uint32_t zero;	/* in place of padding */

	struct pp_amount amount;
};

/* An event's weight, and then its number of samples if it has any. */
struct pp_export_column {
	uint32_t event;
	bool is_weight;
	const char *name; /* distinct, and of letters, digits and underscores */
	uint64_t total;
};

struct pp_export {
	struct pp_selection *selection;
	bool with_inlines;
	struct op_table functions, locations, nodes, owners;
	struct op_table samples; /* sorted by their keys, so not for look-ups */
	struct op_table arcs;	 /* likewise samples, whose stacks are a caller and a callee */
	OP_VEC(struct pp_export_frame) frames;
	OP_VEC(struct pp_export_column) columns;

	struct pp_symbols symbols;
	struct pp_cuts cuts;
	struct pp_lines own_lines; /* unless the selection has some */
	struct op_log silence;
	struct op_pool names;
};

/* Fails if nothing is selected. Free it either way; a zeroed one can be freed. */
int pp_export_build(struct pp_export *export, struct pp_selection *selection, bool with_inlines,
		    bool with_arcs, const struct op_log *log, struct op_error *err);
void pp_export_free(struct pp_export *export);

/* Adds @text as op_put_printable() writes it: viewers print names as they are. As op_pool_add(). */
int pp_pool_add_printable(struct op_pool *pool, const char *text);

static inline const struct pp_export_node *pp_export_node(const struct pp_export *export,
							  uint32_t node)
{
	return op_table_at(&export->nodes, node - 1);
}

static inline const struct pp_export_location *pp_export_location_of(const struct pp_export *export,
								     uint32_t node)
{
	return op_table_at(&export->locations, pp_export_node(export, node)->location);
}

static inline uint64_t pp_export_value(const struct pp_export_column *column,
				       const struct pp_export_sample *sample)
{
	if (sample->event != column->event)
		return 0;
	return column->is_weight ? sample->amount.weight : sample->amount.samples;
}

/* The string that a sample is filed under. */
static inline uint32_t pp_export_program(const struct pp_export *export,
					 const struct pp_export_sample *sample)
{
	const struct pp_export_owner *owner = op_table_at(&export->owners, sample->owner);

	return owner->program;
}

struct pp_writer;

int pp_pprof_export(const struct pp_writer *writer, const struct pp_export *export);
int pp_speedscope_export(const struct pp_writer *writer, const struct pp_export *export);
int pp_callgrind_export(const struct pp_writer *writer, const struct pp_export *export);

#endif
