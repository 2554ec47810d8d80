/* The lines that open a text report, and the titles of its classes. */
#ifndef LIBPP_PREAMBLE_H
#define LIBPP_PREAMBLE_H

#include "libpp/profile.h"
#include "libpp/view.h"

enum pp_axis {
	PP_AXIS_EVENT,
	PP_AXIS_TGID,
	PP_AXIS_TID,
	PP_AXIS_CPU,
	PP_NR_AXES
};

/* What tells a profile's classes apart. With one class, that is its event. */
struct pp_axes {
	enum pp_axis at[PP_NR_AXES];
	size_t count;
};

struct pp_axes pp_profile_axes(const struct pp_profile *profile);

/* "cpu-clock:1000000", "tid:812", "cpu:all". */
#define PP_TITLE_SIZE 128
#define PP_TITLE_WIDTH 17 /* the summary cuts a longer one */
void pp_class_title(char title[PP_TITLE_SIZE], const struct pp_profile *profile,
		    const struct pp_class *class, enum pp_axis axis);

void pp_put_preamble(FILE *out, const struct pp_profile *profile);

/* For a report on one event, without classes. */
void pp_put_event_preamble(FILE *out, const struct pp_selection *selection, uint32_t event);

/* The same without its window. */
void pp_put_counted(FILE *out, const struct pp_selection *selection, uint32_t event);

/* Just its line that starts with "Counted". */
void pp_put_event(FILE *out, const struct pp_selection *selection, const struct pp_event *event);

/* With what the view is, and its notes. */
void pp_put_view_preamble(FILE *out, const struct pp_view *view);

#endif
