#include "libpp/details.h"

static bool is_in_a_ratio(const struct pp_options *options, const struct pp_event *event)
{
	const size_t size = strlen(event->name);

	op_vec_each(ratio, &options->ratios) {
		const char *last = strrchr(*ratio, '/');

		if ((strncasecmp(*ratio, event->name, size) == 0 && (*ratio)[size] == '/') ||
		    (last && strcasecmp(last + 1, event->name) == 0))
			return true;
	}
	return false;
}

static bool has_more_than_details(const struct pp_selection *selection)
{
	op_vec_each(event, &selection->events)
		if (event->recorded && !event->is_detail)
			return true;
	return false;
}

void pp_hide_details(struct pp_selection *selection, const struct op_log *log)
{
	const char *example = NULL;
	size_t count = 0;

	if (pp_spec_has(&selection->options->spec, PP_TAG_EVENT) ||
	    !has_more_than_details(selection))
		return;
	op_vec_each(event, &selection->events) {
		event->is_hidden = event->is_detail && !is_in_a_ratio(selection->options, event);
		if (event->is_hidden && event->recorded && !count++)
			example = event->name;
	}
	if (count && log)
		op_notice(log,
			  "%zu more event%s samples; choose by name or glob, as in event:%s, or "
			  "see all with 'event:*'",
			  count, count == 1 ? " has" : "s have", example);
}
