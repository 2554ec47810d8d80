/* What the views share: counts by place in the code, and tables whose rows end with that place. */
#ifndef EXT_IBS_VIEW_H
#define EXT_IBS_VIEW_H

#include <opscope/ext.h>
#include <opscope/table.h>

#include "cpu.h"

#define IBS_VIEW_EVENTS 12

extern const struct opd_ext_view ibs_memory_view, ibs_branches_view, ibs_frontend_view,
	ibs_sharing_view;

/* A symbol, a line or an instruction, as the user asked. */
struct ibs_place {
	uint64_t id;
	struct opd_frame frame;
	uint64_t samples[IBS_VIEW_EVENTS], weight[IBS_VIEW_EVENTS];
	uint64_t cost, size; /* for the view to set; they rank it, in this order */
};

struct ibs_places {
	struct opd_report *report;
	struct op_error *err;
	struct op_table table;
	bool is_recorded[IBS_VIEW_EVENTS];
	size_t event; /* that is being read */
	uint64_t total_cost;
};

static inline struct ibs_places ibs_places_of(struct opd_report *report, struct op_error *err)
{
	return (struct ibs_places){ .report = report,
				    .err = err,
				    .table = OP_MAP(struct ibs_place, frame) };
}

void ibs_places_free(struct ibs_places *places);

/* NULL on failure. It moves when another is added. */
struct ibs_place *ibs_place_at(struct ibs_places *places, uint64_t site);

/* Adds up those of @events that were recorded. */
int ibs_places_count(struct ibs_places *places, const char *const *events, size_t nr_events);

/* Fails, with the remedy, unless the session has one of @names, events or tables. */
int ibs_view_require(struct opd_report *report, enum ibs_unit unit, const char *const *names,
		     size_t nr_names, struct op_error *err);

/* Sorts the places, after which none can be looked up, and sums their costs. */
void ibs_places_rank(struct ibs_places *places);

/* Cells. Each is OPD_NO_VALUE if its event was not recorded, or if it would divide by 0. */
union opd_value ibs_samples(const struct ibs_places *places, const struct ibs_place *place,
			    size_t event);
union opd_value ibs_mean(uint64_t sum, uint64_t samples);
union opd_value ibs_percent(uint64_t part, uint64_t whole);

/* As set_columns and add_row, adding the columns that name the code at the report's grain. */
int ibs_view_columns(struct opd_report *report, const struct opd_field *columns, size_t count,
		     struct op_error *err);
int ibs_view_row(struct opd_report *report, const union opd_value *values, size_t count,
		 const struct opd_frame *code, struct op_error *err);

/* As each_row, with all of @fields and then the time. */
int ibs_view_each_row(struct opd_report *report, const char *table, const struct opd_field *fields,
		      size_t nr_fields, int (*visit)(void *arg, const union opd_value *values),
		      void *arg, struct op_error *err);

/* 1 if the view's argument is @word, 0 if there is none; otherwise it fails. */
int ibs_view_wants(struct opd_report *report, const char *word, struct op_error *err);

#endif
