#include "view_queues.h"

#include <inttypes.h>

#include <opscope/text.h>

#include "tables.h"

int sched_name_queue(char name[SCHED_QUEUE_NAME_SIZE], struct opd_report *report, const char *kind,
		     uint64_t address, uint64_t site, struct op_error *err)
{
	struct opd_frame frame = { .size = sizeof(frame) };

	if (site && report->describe(report, site, &frame, err) < 0)
		return op_failure(err->code);
	if (!address)
		op_copy_text(name, SCHED_QUEUE_NAME_SIZE,
			     frame.label && *frame.label ? frame.label : kind);
	else if (!frame.symbol)
		snprintf(name, SCHED_QUEUE_NAME_SIZE, "%s 0x%" PRIx64,
			 *kind ? kind : sched_queue_names[SCHED_QUEUE_OBJECT], address);
	else if (frame.symbol_offset)
		snprintf(name, SCHED_QUEUE_NAME_SIZE, "%.480s+0x%" PRIx64, frame.symbol,
			 frame.symbol_offset);
	else
		op_copy_text(name, SCHED_QUEUE_NAME_SIZE, frame.symbol);
	return 0;
}
