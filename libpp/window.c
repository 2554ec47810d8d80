#include "libpp/window.h"

#include <inttypes.h>

#include "libop/moment.h"

int pp_window_ask(struct pp_window *window, const struct pp_spec *spec, struct op_error *err)
{
	const uint64_t now = op_clock(CLOCK_REALTIME);
	char since[OP_MOMENT_TEXT], until[OP_MOMENT_TEXT];
	uint64_t moment;

	*window = (struct pp_window){ 0 };
	op_vec_each(text, &spec->values[PP_TAG_SINCE]) {
		if (op_parse_moment(*text, now, OP_EARLIER, &moment, err) < 0)
			return op_failure(err->code);
		window->since = OP_MAX(window->since, OP_MAX(moment, 1));
	}
	op_vec_each(text, &spec->values[PP_TAG_UNTIL]) {
		if (op_parse_moment(*text, now, OP_LATER, &moment, err) < 0)
			return op_failure(err->code);
		if (!window->until || moment < window->until)
			window->until = OP_MAX(moment, 1);
	}
	if (window->until && window->since >= window->until)
		return op_fail(err, EINVAL,
			       "since (%s) is not before until (%s); swap them, or add the day",
			       op_format_moment(since, window->since),
			       op_format_moment(until, window->until));
	return 0;
}

static int refuse_empty(const struct pp_window *window, const struct opdb_reach *reach,
			struct op_error *err)
{
	char since[OP_MOMENT_TEXT], until[OP_MOMENT_TEXT];
	char oldest[OP_MOMENT_TEXT], newest[OP_MOMENT_TEXT];
	const char *hint = ", with a gap there";

	if (window->since >= reach->newest)
		hint = ", and 'opcontrol --dump' has a running daemon store what is newer";
	else if (window->since < reach->dropped_until)
		hint = "; older data went to keep within --max-size and --max-age";
	else if (window->until <= reach->oldest)
		hint = "";
	return op_fail(err, ENOENT, "nothing is stored%s%s%s%s; the session covers %s to %s%s",
		       window->since ? " since " : "",
		       window->since ? op_format_moment(since, window->since) : "",
		       window->until ? " until " : "",
		       window->until ? op_format_moment(until, window->until) : "",
		       op_format_moment(oldest, reach->oldest),
		       op_format_moment(newest, reach->newest), hint);
}

struct pp_stretch pp_window_idle_before(const struct pp_window *window,
					const struct opdb_commit *commit)
{
	const uint64_t end = opdb_wall_start(&commit->window);

	return (struct pp_stretch){ OP_MAX(end - OP_MIN(end, commit->origin.idle), window->since),
				    OP_MIN(end, window->until ?: end) };
}

static void cover(struct pp_window *window, struct pp_stretch stretch)
{
	window->start = window->end ? OP_MIN(window->start, stretch.start) : stretch.start;
	window->end = OP_MAX(window->end, stretch.end);
	window->recorded += stretch.end - stretch.start;
}

int pp_window_choose(struct pp_window *window, const struct opdb_reader *reader, bool *chosen,
		     struct op_error *err)
{
	for (size_t i = 0; i < reader->commits.count; i++) {
		const struct opdb_commit *commit = &reader->commits.at[i];
		const struct pp_stretch own = pp_stretch_of(commit);
		const struct pp_stretch idle = pp_window_idle_before(window, commit);

		if (idle.start < idle.end)
			cover(window, idle);
		chosen[i] = pp_window_meets(window, own.start, own.end);
		if (!chosen[i])
			continue;
		cover(window, own);
		window->dropped_spans += commit->origin.dropped_spans;
	}
	if (!window->end && reader->reach.newest && pp_window_is_bounded(window))
		return refuse_empty(window, &reader->reach, err);
	return 0;
}

void pp_window_note_dropped(const struct pp_window *window, const struct opdb_reach *reach,
			    bool reads_rows, const struct op_log *log)
{
	char until[OP_MOMENT_TEXT];

	if (window->since < reach->dropped_until)
		op_notice(log,
			  "history up to %s was dropped, to keep within --max-size and --max-age",
			  op_format_moment(until, reach->dropped_until));
	if (reads_rows && window->dropped_spans)
		op_notice(log,
			  "%" PRIu64 " spans of this time were dropped, to keep within --max-size",
			  window->dropped_spans);
}

const char *pp_window_text(char text[PP_WINDOW_TEXT], const struct pp_window *window)
{
	char start[OP_MOMENT_TEXT], end[OP_MOMENT_TEXT];
	char length[OP_MOMENT_TEXT], recorded[OP_MOMENT_TEXT];
	const uint64_t whole = window->end - window->start;
	const bool has_gaps = window->recorded < whole - whole / 100;

	snprintf(text, PP_WINDOW_TEXT, "%s to %s (%s%s%s)", op_format_moment(start, window->start),
		 op_format_moment(end, window->end), op_format_length(length, whole),
		 has_gaps ? ", with data for " : "",
		 has_gaps ? op_format_length(recorded, window->recorded) : "");
	return text;
}
