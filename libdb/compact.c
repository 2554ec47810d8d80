#include "libdb/compact.h"

#include <fcntl.h>

#include <opscope/file.h>

#include "libdb/merger.h"
#include "libdb/pack.h"
#include "libdb/plan.h"
#include "libdb/reader_state.h"
#include "libop/access.h"

/* Making one pack of some parts. */
struct rewrite {
	struct opdb_compaction *compaction;
	const struct opdb_step *step;
	int dir_fd;
	struct opdb_merger merger;
	struct opdb_pack pack;
	uint64_t dropped_spans;
};

static int end_window(struct rewrite *rewrite, struct op_error *err)
{
	struct opdb_merger *merger = &rewrite->merger;

	if (!merger->has_commits)
		return 0;
	if (opdb_merger_finish(merger) < 0)
		return op_nomem(err);

	const int rc = opdb_pack_add(&rewrite->pack, &merger->batch, &merger->origin, err);

	rewrite->dropped_spans += merger->origin.dropped_spans;
	opdb_merger_clear(merger);
	return rc;
}

static int merge_commits(struct rewrite *rewrite, struct opdb_reader *reader, struct op_error *err)
{
	const struct opdb_step *step = rewrite->step;
	size_t next = 0;

	opdb_merger_read_from(&rewrite->merger, reader);
	for (uint32_t i = 0; i < reader->commits.count; i++) {
		struct opdb_merge_input input = { .commit = &reader->commits.at[i] };

		for (; next < reader->extents.count && reader->extents.at[next].commit == i; next++)
			if (!input.nr_extents++)
				input.extents = &reader->extents.at[next];
		if (rewrite->compaction->should_stop)
			return op_fail(err, ECANCELED, "stopped");
		if ((!opdb_merger_fits(&rewrite->merger, &input, step->grain) &&
		     end_window(rewrite, err) < 0) ||
		    opdb_merger_add(&rewrite->merger, &input, step->kind == OPDB_DROP_SPANS, err) <
			    0)
			return op_failure(err->code);
	}
	return 0;
}

/* What is gone for good becomes a loss. What might be read another time must not be replaced. */
static int account_for_damage(struct rewrite *rewrite, const struct opdb_reader *reader,
			      struct op_error *err)
{
	op_vec_each(damage, &reader->damage) {
		if (!rewrite->merger.has_commits ||
		    (damage->code != EBADMSG && damage->code != ENODATA && damage->code != ENOENT))
			return op_fail(err, damage->code, "%s %s", damage->path, damage->problem);
		if (opdb_batch_lose(&rewrite->merger.batch, OPDB_ALL, OPDB_LOST_DAMAGED,
				    OP_MAX(damage->samples, 1)) < 0)
			return op_nomem(err);
	}
	return 0;
}

static int merge_part(struct rewrite *rewrite, const struct opdb_history_part *part,
		      struct op_error *err)
{
	struct opdb_reader *reader;
	char name[NAME_MAX + 1];

	if (opdb_reader_new(&reader, err) < 0)
		return -ENOMEM;

	int rc = opdb_reader_add_part(reader, rewrite->dir_fd, OPDB_CURRENT, part);

	if (rc < 0)
		rc = op_fail(err, -rc, "cannot read %s: %s", opdb_part_name(name, part),
			     strerror(-rc));
	op_vec_each(commit, &reader->commits)
		rewrite->dropped_spans -= commit->origin.dropped_spans; /* these went earlier */
	rc = rc ?: opdb_reader_load_names(reader, err);
	rc = rc ?: merge_commits(rewrite, reader, err);
	rc = rc ?: account_for_damage(rewrite, reader, err);
	opdb_reader_free(reader);
	return rc;
}

static struct opdb_history_part successor_of(const struct opdb_history_part *parts, size_t count)
{
	struct opdb_history_part whole = parts[0];

	for (const struct opdb_history_part *part = parts; part < parts + count; part++) {
		whole.last_sync = part->last_sync;
		whole.from = OP_MIN(whole.from, part->from);
		whole.to = OP_MAX(whole.to, part->to);
		whole.revision = OP_MAX(whole.revision, part->revision + 1);
	}
	return whole;
}

static int make_pack(struct opdb_compaction *compaction, int dir_fd, const struct opdb_step *step,
		     const struct opdb_history_part *parts, struct op_error *err)
{
	struct rewrite rewrite = { .compaction = compaction, .step = step, .dir_fd = dir_fd };
	struct opdb_history_part made = successor_of(parts, step->count);
	int rc = opdb_pack_open(&rewrite.pack, dir_fd, err);

	opdb_merger_init(&rewrite.merger);
	for (size_t i = 0; rc == 0 && i < step->count; i++)
		rc = merge_part(&rewrite, &parts[i], err);
	rc = rc ?: end_window(&rewrite, err);
	made.kind = rewrite.merger.has_spans ? OPDB_SPAN_PACK : OPDB_PACK;
	made.grain = step->grain;
	rc = rc ?: opdb_pack_publish(&rewrite.pack, &made, err);
	if (rc == 0) {
		compaction->nr_packs++;
		compaction->dropped_spans += rewrite.dropped_spans;
	}
	opdb_merger_free(&rewrite.merger);
	opdb_pack_close(&rewrite.pack);
	return rc;
}

/* The mark is an empty file, so that a full disk seldom stands in its way. */
static int drop(struct opdb_compaction *compaction, int dir_fd,
		const struct opdb_history_part *parts, size_t count, struct op_error *err)
{
	struct opdb_history_part mark = successor_of(parts, count);
	char name[NAME_MAX + 1];

	mark.kind = OPDB_DROPPED;
	mark.grain = 0;
	mark.to = parts[count - 1].to;

	OP_AUTO_FD int fd =
		op_create_at(dir_fd, opdb_part_name(name, &mark), O_WRONLY | O_EXCL | O_CLOEXEC);

	if (fd < 0)
		return op_fail_errno(err, "cannot create %s", name);
	for (size_t i = 0; i < count; i++)
		compaction->dropped_bytes += parts[i].bytes;
	return 0;
}

/* Also removes what is superseded, and tells in *swept how that went. */
static int take_survey(struct opdb_survey *survey, int dir_fd, int *swept)
{
	struct opdb_parts *parts = &survey->parts;
	const int rc = opdb_parts_list_steadily(parts, dir_fd);
	uint64_t unsealed;
	size_t kept = 0;

	if (rc < 0)
		return rc;
	*swept = opdb_parts_sweep(parts, dir_fd);
	opdb_parts_measure(parts, dir_fd, &unsealed, &survey->log_bytes);
	op_vec_each(part, parts)
		if (!part->is_superseded)
			parts->at[kept++] = *part;
	parts->count = kept;
	return 0;
}

static int take_steps(struct opdb_compaction *compaction, int dir_fd, struct opdb_survey *survey,
		      struct op_error *err)
{
	struct opdb_step step;
	int result = 0, swept = 0;

	while (!compaction->should_stop) {
		int rc = take_survey(survey, dir_fd, &swept)
				 ?: opdb_plan(&step, survey, &compaction->budget);

		if (rc < 0)
			return op_fail(err, -rc, "%s", strerror(-rc));
		if (step.kind == OPDB_REST)
			break;

		const struct opdb_history_part *parts = &survey->parts.at[step.first];

		if (step.kind == OPDB_DROP) {
			if (drop(compaction, dir_fd, parts, step.count, err) < 0)
				return op_failure(err->code);
		} else if (make_pack(compaction, dir_fd, &step, parts, err) < 0) {
			result = op_failure(err->code);
			survey->first_sync = parts[step.count - 1].last_sync + 1;
		}
	}
	if (swept < 0 && result == 0)
		return op_fail(err, -swept, "cannot remove old files: %s", strerror(-swept));
	return result;
}

int opdb_compact(struct opdb_compaction *compaction, struct op_error *err)
{
	OP_AUTO_FD int fd = opdb_dir_open_current(compaction->dir);
	struct opdb_survey survey = { .present = compaction->present };

	if (fd == -ENOENT)
		return 0;
	if (fd >= 0)
		unlinkat(fd, OPDB_UNFINISHED_PACK, 0);

	const int rc = fd < 0 ? op_fail(err, -fd, "%s", strerror(-fd))
			      : take_steps(compaction, fd, &survey, err);

	op_vec_free(&survey.parts);
	if (rc == 0 || compaction->should_stop)
		return 0;
	return op_fail_within(err, "cannot compact %s/samples/%s", compaction->dir->path,
			      OPDB_CURRENT);
}
