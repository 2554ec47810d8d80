/* The kernel's perf records, decoded in place. Nothing in them is trusted. */
#ifndef DAEMON_RECORD_H
#define DAEMON_RECORD_H

#include <linux/perf_event.h>

#include <opscope/base.h>

#define OPD_NO_CPU UINT32_MAX
#define OPD_FORMAT_LOST (1U << 4) /* PERF_FORMAT_LOST, which older headers lack */
#define OPD_FORMAT_TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
#define OPD_MISC_FILTERED (1U << 15) /* of lost samples: a BPF filter dropped them */
#define OPD_BUILD_ID_TEXT 41

/* What another event of a sample's group has counted since the group's last sample. */
struct opd_share {
	uint32_t event;
	uint64_t weight;
};

/* Absent fields are 0. Pointers lead into the record. */
struct opd_sample {
	uint32_t pid, tid, cpu;
	uint64_t time, id;

	/* Of PERF_RECORD_SAMPLE alone. */
	uint64_t ip, period, addr, phys_addr, weight, data_src, cgroup;
	const uint64_t *values; /* see opd_sample_value() */
	size_t nr_values;
	const struct opd_share *shares; /* these are not decoded, but left to the stream */
	size_t nr_shares;
	const uint64_t *chain;
	size_t chain_size;
	const void *raw;
	uint32_t raw_size;
	uint64_t regs_abi; /* PERF_SAMPLE_REGS_ABI_* */
	const uint64_t *regs;
	const uint8_t *stack;
	size_t stack_size; /* of what was really copied */
};

/* Any record's ids and time, and all of a sample. False if it is too short for its layout. */
bool opd_record_decode(const struct perf_event_attr *attr, const struct perf_event_header *record,
		       struct opd_sample *sample);

struct opd_counter_value {
	uint64_t count, id;
};

/* One of the counters that a sample read. */
struct opd_counter_value opd_sample_value(const struct perf_event_attr *attr,
					  const struct opd_sample *sample, size_t index);

/* Turns the body of a record from the other byte order into ours. */
void opd_record_swap(const struct perf_event_attr *attr, struct perf_event_header *record);

/* The id alone, as it is stored, or 0. */
uint64_t opd_record_id(const struct perf_event_attr *attr, const struct perf_event_header *record);

/* The time alone, or 0. */
uint64_t opd_record_time(const struct perf_event_attr *attr,
			 const struct perf_event_header *record);

struct opd_task_record {
	struct perf_event_header header;
	uint32_t pid, parent_pid, tid, parent_tid;
	uint64_t time;
};

struct opd_comm_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	char name[];
};

struct opd_cgroup_record {
	struct perf_event_header header;
	uint64_t id;
	char path[];
};

struct opd_lost_record {
	struct perf_event_header header;
	uint64_t id, lost;
};

/* Which file. All are 0 where that is not known. */
struct opd_file_id {
	uint64_t device, inode, generation;
};

/* What PERF_RECORD_MMAP, PERF_RECORD_MMAP2 or a line of /proc/PID/maps says. */
struct opd_mmap {
	uint32_t pid, tid;
	uint64_t start, end, offset;
	struct opd_file_id file;
	char build_id[OPD_BUILD_ID_TEXT]; /* in hex, if the record has that and no file */
	const char *path;
	bool executable;
};

bool opd_record_mmap(const struct perf_event_header *record, struct opd_mmap *mmap);

/* Writes at most 20 bytes in hex. */
void opd_format_build_id(char text[OPD_BUILD_ID_TEXT], const uint8_t *id, size_t size);

/* The string that begins @offset bytes into @record, or NULL if it does not end there. */
const char *opd_record_text(const struct perf_event_header *record, size_t offset);

#endif
