/*
 * A line for each sample, with commas between its fields. One that is not known is empty. Lines
 * begin with time,cpu,pid,tid,pc and go on:
 *
 *	ibs_memaccess.log	address,physical,kind,width,level,latency
 *	ibs_bta.log		target,taken,mispredicted
 */
#include "logs.h"

#include <inttypes.h>

#include "latency.h"
#include "options.h"

struct line {
	char text[256]; /* twice what the longest takes */
	size_t size;
};

OP_PRINTF(3, 4) static void add_field(struct line *line, bool is_known, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	if (is_known)
		line->size += (size_t)vsnprintf(line->text + line->size,
						sizeof(line->text) - line->size, fmt, args);
	va_end(args);
	line->text[line->size++] = ',';
}

static void begin_line(struct line *line, const struct transient *trans)
{
	line->size = 0;
	add_field(line, trans->time, "%" PRIu64, trans->time);
	add_field(line, trans->cpu != UINT32_MAX, "%" PRIu32, trans->cpu);
	add_field(line, true, "%" PRIu32 ",%" PRIu32 ",0x%" PRIx64, trans->pid, trans->tid,
		  trans->pc);
}

static void end_line(struct line *line, struct opd_host *host, const char *log)
{
	line->text[line->size - 1] = '\n';
	host->append(host, log, line->text, line->size);
}

static const char *kind_of_access(uint64_t flags)
{
	if (flags & IBS_PREFETCH)
		return "prefetch";
	if (flags & IBS_STORE)
		return flags & IBS_LOAD ? "load+store" : "store";
	return "load";
}

void ibs_log_op(struct opd_host *host, unsigned int mask, const struct transient *trans,
		const struct ibs_op *op)
{
	struct line line;

	if (mask & IBS_MASK_MEMORY_LOG && op->flags & IBS_MEMORY) {
		begin_line(&line, trans);
		add_field(&line, op->address, "0x%" PRIx64, op->address);
		add_field(&line, op->phys_address, "0x%" PRIx64, op->phys_address);
		add_field(&line, true, "%s", kind_of_access(op->flags));
		add_field(&line, op->width, "%u", op->width);
		add_field(&line, true, "%s", ibs_level_names[op->level]);
		add_field(&line, op->miss_latency, "%u", op->miss_latency);
		end_line(&line, host, "ibs_memaccess.log");
	}
	if (mask & IBS_MASK_BRANCH_LOG && op->target) {
		begin_line(&line, trans);
		add_field(&line, true, "0x%" PRIx64 ",%d,%d", op->target, !!(op->flags & IBS_TAKEN),
			  !!(op->flags & IBS_MISPREDICTED));
		end_line(&line, host, "ibs_bta.log");
	}
}
