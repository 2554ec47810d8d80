/*
 * A hardware sample's way through the feature:
 *
 *	decode	checks the payload and leaves its valid fields in trans->ext
 *	sample	finds its site, feeds the logs and the views, and counts it
 *	get	fans that count out into its events, in its binary's tally
 *	sync	hands the binary's tally to the store
 */
#include "ibs.h"

#include <inttypes.h>
#include <linux/perf_event.h>

#include <opscope/text.h>

#include "gather.h"
#include "logs.h"
#include "options.h"
#include "tally.h"

/* So many samples without one TLB hit are no accident. */
#define ENOUGH_FOR_A_TLB_HIT 1000

static const char *const unit_names[] = { [IBS_FETCH] = "fetch", [IBS_OP] = "op" };
static const char *const pmu_names[] = { [IBS_FETCH] = "ibs_fetch", [IBS_OP] = "ibs_op" };

static const char *const flaw_names[IBS_NR_FLAWS] = {
	[IBS_FLAW_SHORT] = "short IBS payload",
	[IBS_FLAW_UNKNOWN] = "unknown IBS payload",
	[IBS_FLAW_NO_ADDRESS] = "IBS sample without an address",
};

/* How a unit's samples were taken, as its events are to say. */
struct setting {
	uint64_t count; /* 0 if it varies */
	uint32_t flags; /* OPD_EVENT_* */
	char mask[IBS_MASK_SIZE];
};

/* One unit of the machine, or of the recording that is being read. */
struct unit {
	bool is_present;
	bool is_settled; /* a sample has given the real capabilities */
	struct ibs_cpu cpu;
	struct setting setting;
	struct ibs_selection selection;
	uint64_t flags_seen;
	uint64_t outcomes[IBS_NR_FLAWS];
};

struct ibs {
	struct opd_host *host;
	struct ibs_options options;
	struct opd_ext_event events[IBS_MAX_EVENTS];
	char masks[IBS_MAX_EVENTS][IBS_MASK_SIZE]; /* an event outlasts its recording's unit */
	int sources[IBS_NR_UNITS];
	struct unit units[IBS_NR_UNITS];
	struct ibs_tally tally;
	struct ibs_gather *gather;
};

/* The feature's part of a transient. */
struct decoded {
	enum ibs_unit unit;
	struct ibs_hit hit;
	struct ibs_op op;
};

static int check_choice(const struct ibs *ibs, enum ibs_unit kind, struct op_error *err)
{
	const struct ibs_cpu *cpu = &ibs->units[kind].cpu;

	for (unsigned int counter = 0; counter < ibs_nr_events; counter++)
		if (ibs_events[counter].unit == kind && ibs->options.is_named[counter] &&
		    ibs_event_check(&ibs_events[counter], cpu, err) < 0)
			return op_failure(err->code);
	if (kind == IBS_OP && ibs->options.units[kind].mask & IBS_MASK_BRANCH_LOG &&
	    !ibs_cpu_has(cpu, IBS_HAS_BRANCH_TARGET))
		return op_fail(err, ENOTSUP, "%s gives no branch targets; take 0x4 out of the mask",
			       cpu->name);
	return 0;
}

static struct setting setting_of(const struct ibs_unit_options *options, enum ibs_unit kind)
{
	struct setting setting = {
		.count = options->count,
		.flags = (options->is_rate ? OPD_EVENT_RATE : 0U) |
			 (options->kernel ? 0U : OPD_EVENT_NO_KERNEL) |
			 (options->user ? 0U : OPD_EVENT_NO_USER),
	};

	ibs_format_mask(setting.mask, options, kind);
	return setting;
}

static bool is_wanted(const struct ibs *ibs, unsigned int counter, enum ibs_unit kind)
{
	return ibs_events[counter].unit == kind &&
	       (ibs->options.is_named[counter] || ibs->options.units[kind].wants_all);
}

static int declare(struct ibs *ibs, unsigned int counter, struct op_error *err)
{
	const struct setting *setting = &ibs->units[ibs_events[counter].unit].setting;
	struct opd_ext_event *event = &ibs->events[counter];

	*event = ibs_events[counter].about;
	event->flags |= setting->flags;
	if (ibs->options.is_named[counter])
		event->flags &= ~(uint32_t)OPD_EVENT_DETAIL;
	event->mask = memcpy(ibs->masks[counter], setting->mask, sizeof(setting->mask));
	return ibs->host->declare_event(ibs->host, counter, setting->count, err);
}

static int select_events(struct ibs *ibs, enum ibs_unit kind, struct op_error *err)
{
	struct unit *unit = &ibs->units[kind];
	struct ibs_selection *selection = &unit->selection;

	if (check_choice(ibs, kind, err) < 0)
		return op_failure(err->code);
	*selection = (struct ibs_selection){ 0 };
	for (unsigned int counter = 0; counter < ibs_nr_events; counter++) {
		if (!is_wanted(ibs, counter, kind) ||
		    !ibs_event_is_valid(&ibs_events[counter], &unit->cpu))
			continue;
		if (declare(ibs, counter, err) < 0)
			return op_failure(err->code);
		ibs_select(selection, counter);
	}
	return kind == IBS_OP && !ibs->gather ? ibs_gather_new(&ibs->gather, ibs->host, err) : 0;
}

static int open_units(struct ibs *ibs, struct op_error *err)
{
	struct ibs_cpu cpu;

	ibs_cpu_identify(&cpu, ibs->host->fact(ibs->host, "cpuid"));
	if (ibs_open_sources(&ibs->options, &cpu, ibs->host, ibs->sources, err) < 0)
		return op_failure(err->code);
	for (enum ibs_unit kind = 0; kind < IBS_NR_UNITS; kind++) {
		const struct ibs_unit_options *options = &ibs->options.units[kind];

		if (ibs->sources[kind] < 0)
			continue;
		ibs->units[kind] = (struct unit){ .is_present = true,
						  .cpu = cpu,
						  .setting = setting_of(options, kind) };
		if (select_events(ibs, kind, err) < 0)
			return op_failure(err->code);
	}
	return 0;
}

static int ibs_check(struct opd_host *host, const char *args, struct op_error *err)
{
	struct ibs_options options;

	return ibs_options_parse(&options, host, args, err);
}

static int ibs_init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	struct ibs *ibs = calloc(1, sizeof(*ibs));

	if (!ibs)
		return op_nomem(err);
	*state = ibs;
	ibs->host = ibs->tally.host = host;
	ibs->sources[IBS_FETCH] = ibs->sources[IBS_OP] = -1;
	if (ibs_options_parse(&ibs->options, host, args, err) < 0 ||
	    host->declare_transient(host, sizeof(struct decoded), err) < 0)
		return op_failure(err->code);
	for (unsigned int counter = 0; counter < ibs_nr_events; counter++)
		ibs->events[counter] = ibs_events[counter].about;
	return host->is_live(host) ? open_units(ibs, err) : 0;
}

static void ibs_deinit(void *state)
{
	struct ibs *ibs = state;

	ibs_gather_free(ibs->gather);
	ibs_tally_free(&ibs->tally);
	free(ibs);
}

static void ibs_print_stats(void *state, FILE *out)
{
	const struct ibs *ibs = state;

	for (enum ibs_unit kind = 0; kind < IBS_NR_UNITS; kind++) {
		const struct unit *unit = &ibs->units[kind];

		if (!unit->is_present)
			continue;
		fprintf(out, "  %s: %" PRIu64 " samples into %u events on %s\n", unit_names[kind],
			unit->outcomes[IBS_SOUND], unit->selection.count, unit->cpu.name);
		for (enum ibs_flaw flaw = IBS_SOUND + 1; flaw < IBS_NR_FLAWS; flaw++)
			if (unit->outcomes[flaw])
				fprintf(out, "    %" PRIu64 " skipped: %s\n", unit->outcomes[flaw],
					flaw_names[flaw]);
	}
}

/* ---- Samples ---- */

static enum ibs_flaw decode_fetch(const struct unit *unit, struct transient *trans, uint64_t *pc)
{
	struct ibs_hit *hit = &((struct decoded *)trans->ext)->hit;
	struct ibs_fetch fetch;
	const enum ibs_flaw flaw = ibs_decode_fetch(&unit->cpu, trans->raw, &fetch);

	*pc = fetch.address;
	hit->flags = fetch.flags;
	hit->measures[IBS_LATENCY] = fetch.latency;
	hit->measures[IBS_TLB_LATENCY] = fetch.tlb_latency;
	return flaw;
}

static enum ibs_flaw decode_op(const struct unit *unit, struct transient *trans, uint64_t *pc)
{
	struct ibs_hit *hit = &((struct decoded *)trans->ext)->hit;
	struct ibs_op *op = &((struct decoded *)trans->ext)->op;
	const enum ibs_flaw flaw = ibs_decode_op(&unit->cpu, trans->raw, op);

	*pc = op->rip;
	hit->flags = op->flags;
	hit->measures[IBS_LATENCY] = op->miss_latency;
	hit->measures[IBS_TLB_LATENCY] = op->tlb_latency;
	hit->measures[IBS_TAG_TO_RETIRE] = op->tag_to_retire;
	hit->measures[IBS_COMPLETION_TO_RETIRE] = op->completion_to_retire;
	return flaw;
}

/* Reports rank by the event that is declared first, and a fetch may be the first sample. */
static int declare_common_op_events(struct ibs *ibs, struct op_error *err)
{
	for (unsigned int counter = 0; counter < ibs_nr_events; counter++)
		if (is_wanted(ibs, counter, IBS_OP) && !ibs_events[counter].needs &&
		    declare(ibs, counter, err) < 0)
			return op_failure(err->code);
	return 0;
}

static int settle(struct ibs *ibs, enum ibs_unit kind, uint32_t caps, struct op_error *err)
{
	if (ibs->units[IBS_OP].is_present && declare_common_op_events(ibs, err) < 0)
		return op_failure(err->code);
	ibs->units[kind].is_settled = true;
	ibs_cpu_set_caps(&ibs->units[kind].cpu, caps);
	return select_events(ibs, kind, err);
}

static int ibs_decode(void *state, struct transient *trans, const struct perf_event_header *record,
		      struct op_error *err)
{
	struct ibs *ibs = state;
	struct decoded *decoded = trans->ext;
	const enum ibs_unit kind = trans->source == ibs->sources[IBS_OP] ? IBS_OP : IBS_FETCH;
	struct unit *unit = &ibs->units[kind];
	uint64_t pc = 0;
	uint32_t caps;

	if (record->type != PERF_RECORD_SAMPLE || !ibs->options.units[kind].is_on)
		return OPD_DROP;

	enum ibs_flaw flaw = ibs_check_payload(kind, trans->raw, trans->raw_size, &caps);

	if (!flaw && !unit->is_settled && settle(ibs, kind, caps, err) < 0)
		return op_failure(err->code);
	if (!flaw && caps != unit->cpu.caps)
		flaw = IBS_FLAW_UNKNOWN;
	if (!flaw)
		flaw = kind == IBS_OP ? decode_op(unit, trans, &pc)
				      : decode_fetch(unit, trans, &pc);
	unit->outcomes[flaw]++;
	if (flaw) {
		ibs->host->lose(ibs->host, flaw_names[flaw], 1);
		return OPD_DROP;
	}
	unit->flags_seen |= decoded->hit.flags;
	decoded->unit = kind;
	decoded->hit.measures[IBS_PERIOD] = trans->period;
	/* Where the record agrees, its mode is better: it also knows of guests. */
	if (trans->pc != pc) {
		trans->pc = pc;
		trans->in_kernel = pc >> 63;
	}
	return OPD_KEEP;
}

static int ibs_sample(void *state, const struct transient *trans, struct op_error *err)
{
	struct ibs *ibs = state;
	struct decoded *decoded = trans->ext;
	const struct unit *unit = &ibs->units[decoded->unit];

	decoded->hit.site = ibs->host->hold_site(ibs->host, trans, 0);
	ibs->host->count(ibs->host, trans, unit->selection.counters[0], trans->period);
	if (decoded->unit != IBS_OP)
		return 0;
	ibs_log_op(ibs->host, ibs->options.units[IBS_OP].mask, trans, &decoded->op);
	return ibs_gather_op(ibs->gather, &unit->cpu, trans, decoded->hit.site, &decoded->op, err);
}

static int ibs_tick(void *state, uint64_t now, struct op_error *err)
{
	struct ibs *ibs = state;

	return ibs->gather ? ibs_gather_tick(ibs->gather, now, err) : 0;
}

/* ---- Binaries ---- */

static int ibs_sfile_create(void *state, struct sfile *sfile, struct op_error *err)
{
	(void)state;
	sfile->ext_files = calloc(1, sizeof(struct ibs_binary));
	return sfile->ext_files ? 0 : op_nomem(err);
}

static int ibs_sfile_get(void *state, struct sfile *sfile, const struct transient *trans,
			 unsigned int *counter, struct op_error *err)
{
	struct ibs *ibs = state;
	const struct decoded *decoded = trans->ext;

	(void)counter;
	if (ibs_tally_add(&ibs->tally, sfile->ext_files, &ibs->units[decoded->unit].selection,
			  &decoded->hit) < 0)
		return op_nomem(err);
	return OPD_DROP;
}

static int ibs_sfile_sync(void *state, struct sfile *sfile, struct op_error *err)
{
	(void)err;
	ibs_tally_sync(&((struct ibs *)state)->tally, sfile->ext_files);
	return 0;
}

static void ibs_sfile_close(void *state, struct sfile *sfile)
{
	struct ibs_binary *binary = sfile->ext_files;

	(void)state;
	op_vec_free(&binary->sites);
	free(binary);
}

static const struct opd_ext_event *ibs_find_counter_event(void *state, unsigned int counter)
{
	const struct ibs *ibs = state;

	if (counter >= ibs_nr_events)
		return NULL;
	return ibs ? &ibs->events[counter] : &ibs_events[counter].about;
}

/* ---- Recordings ---- */

/* IBS_NR_UNITS if it is of neither. Without a list of PMUs there is still perf's "ibs_op//". */
static enum ibs_unit unit_of_event(const struct opd_recorded_event *event)
{
	const char *name = *event->pmu ? event->pmu : event->name;
	enum ibs_unit kind = 0;

	while (kind < IBS_NR_UNITS && !(op_starts_with(name, pmu_names[kind]) &&
					strcspn(name, "/:") == strlen(pmu_names[kind])))
		kind++;
	return kind;
}

static bool ibs_claims(const struct opd_recorded_event *event)
{
	return unit_of_event(event) != IBS_NR_UNITS;
}

static void identify_recorded_cpu(struct ibs *ibs, struct ibs_cpu *cpu)
{
	const char *cpuid = ibs->host->fact(ibs->host, "cpuid");

	if (ibs_cpu_identify(cpu, cpuid) || ibs->units[IBS_FETCH].is_present ||
	    ibs->units[IBS_OP].is_present)
		return;
	ibs->host->log(ibs->host,
		       "the recording %s, so no errata are applied and events that depend on the "
		       "model are left out",
		       cpuid ? "names a CPU that is not known to have IBS"
			     : "does not name its CPU");
}

/* Several events of one unit add up, so the sum keeps only what holds for them all. */
static void add_setting(struct unit *unit, enum ibs_unit kind, const struct perf_event_attr *attr)
{
	const struct ibs_unit_options options = ibs_options_of_attr(attr, kind);
	const struct setting added = setting_of(&options, kind);
	struct setting *sum = &unit->setting;

	if (!unit->is_present)
		*sum = added;
	if (sum->count != added.count || (sum->flags ^ added.flags) & OPD_EVENT_RATE)
		sum->count = 0;
	if (strcmp(sum->mask, added.mask) != 0)
		op_copy_text(sum->mask, sizeof(sum->mask), "multiple");
	sum->flags &= added.flags;
}

static int ibs_adopt(void *state, const struct opd_recorded_event *event, struct op_error *err)
{
	struct ibs *ibs = state;
	const enum ibs_unit kind = unit_of_event(event);
	struct unit *unit = &ibs->units[kind];

	if (kind == IBS_NR_UNITS)
		return op_fail(err, EINVAL, "%s is no IBS event", event->name);
	if (!(event->attr->sample_type & PERF_SAMPLE_RAW)) {
		ibs->host->log(ibs->host,
			       "%s was recorded without its registers and stays one plain event; "
			       "record with 'perf record -R' to get the IBS events",
			       pmu_names[kind]);
		return OPD_NOT_ADOPTED;
	}
	if (!ibs->options.units[kind].is_on)
		ibs->host->log(ibs->host, "no %s event is selected, so those samples are left out",
			       unit_names[kind]);
	identify_recorded_cpu(ibs, &unit->cpu);
	add_setting(unit, kind, event->attr);
	unit->is_present = true;
	return ibs->sources[kind] = (int)kind;
}

static void end_recorded_unit(struct ibs *ibs, enum ibs_unit kind)
{
	const struct ibs_unit_options *options = &ibs->options.units[kind];
	const struct unit *unit = &ibs->units[kind];
	struct op_error err;

	if (options->is_on && !options->wants_all && !unit->is_present)
		ibs->host->log(ibs->host, "the recording has no %s samples to derive events from",
			       pmu_names[kind]);
	/* Without a sample to say better, the session lists the events that are usual. */
	if (options->is_on && unit->is_present && !unit->is_settled &&
	    select_events(ibs, kind, &err) < 0)
		ibs->host->log(ibs->host, "%s", err.text);
	ibs->units[kind] = (struct unit){ 0 };
}

static void ibs_detach(void *state)
{
	struct ibs *ibs = state;

	ibs_tally_flush(&ibs->tally);
	for (enum ibs_unit kind = 0; kind < IBS_NR_UNITS; kind++) {
		const struct unit *unit = &ibs->units[kind];

		if (unit->outcomes[IBS_SOUND] >= ENOUGH_FOR_A_TLB_HIT &&
		    unit->flags_seen & (IBS_COMPLETED | IBS_MEMORY) &&
		    !(unit->flags_seen & IBS_L1_TLB_HIT))
			ibs->host->log(
				ibs->host,
				"no %s sample has a TLB hit or a page size; Linux 6.14 to 7.0 "
				"hide them from those who may not profile the kernel",
				unit_names[kind]);
		if (!ibs->host->is_live(ibs->host))
			end_recorded_unit(ibs, kind);
	}
}

static const struct opd_ext_sfile_handlers sfile_handlers = {
	.size = sizeof(sfile_handlers),
	.create = ibs_sfile_create,
	.close = ibs_sfile_close,
	.sync = ibs_sfile_sync,
	.get = ibs_sfile_get,
	.find_counter_event = ibs_find_counter_event,
};

static const struct opd_ext_trans_handlers trans_handlers = {
	.size = sizeof(trans_handlers),
	.decode = ibs_decode,
	.sample = ibs_sample,
	.tick = ibs_tick,
};

static const struct opd_ext_import_handlers import_handlers = {
	.size = sizeof(import_handlers),
	.claims = ibs_claims,
	.adopt = ibs_adopt,
};

static const struct opd_ext_handlers handlers = {
	.size = sizeof(handlers),
	.ext_init = ibs_init,
	.ext_deinit = ibs_deinit,
	.ext_help = ibs_help,
	.ext_print_stats = ibs_print_stats,
	.ext_detach = ibs_detach,
	.ext_sfile = &sfile_handlers,
	.ext_trans = &trans_handlers,
	.ext_import = &import_handlers,
	.ext_views = ibs_views,
	.ext_check = ibs_check,
};

const struct opd_ext_options ibs_feature = {
	.size = sizeof(ibs_feature),
	.name = "ibs",
	.description = "AMD Instruction-Based Sampling of fetches and ops",
	.handlers = &handlers,
	.joint = "|",
};
