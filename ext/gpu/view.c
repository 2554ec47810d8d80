#include "view.h"

const struct opd_ext_view *const gpu_views[] = {
	&gpu_kernels_view, &gpu_api_view, &gpu_copies_view, &gpu_markers_view, &gpu_memory_view,
	&gpu_queues_view,  NULL,
};

int gpu_view_require(struct opd_report *report, struct op_error *err)
{
	for (enum gpu_kind kind = 0; kind < GPU_NR_KINDS; kind++)
		if (report->expect(report, &gpu_tables[kind], err) < 0)
			return op_failure(err->code);
	for (enum gpu_kind kind = 0; kind < GPU_NR_KINDS; kind++)
		if (report->has(report, gpu_tables[kind].name))
			return 0;
	return op_fail(err, ENODATA,
		       "the profile has no GPU trace; record one with 'operf -x gpu COMMAND' or "
		       "'opcontrol --attach=gpu', or run opimport on rocprof's files");
}

void gpu_view_note_none(struct opd_report *report, const char *things, const char *kinds)
{
	report->note(report,
		     "No %s are in this selection. 'operf -x gpu:kinds=%s COMMAND' records them, "
		     "if the program's runtime reports any.",
		     things, kinds);
}
