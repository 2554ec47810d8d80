/* Writing a selection as OProfile's sample files. libdb/odb.h has their layout. */
#include <ctype.h>
#include <inttypes.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libdb/excerpt.h"
#include "libdb/odb.h"
#include "libpp/archive_state.h"
#include "libpp/oprofile.h"

/* The one CPU type that needs no event table, in which our events have no code. */
#define TIMER_CPU 4
/* No file has this date, so a reader warns of whichever build it finds in a missing one's place. */
#define UNKNOWN_MTIME 1
#define NO_VMLINUX "no-vmlinux"

/* An image, or for anonymous code the 4 GiB of it that a key can reach. */
struct region {
	uint64_t image, start;
};

struct file_key {
	struct region code, callee; /* the callee's image is PP_NONE unless the file holds arcs */
	uint32_t context, event;
	uint64_t session; /* in places */
};

struct known_file {
	struct file_key key;

	uint32_t path; /* in paths, which several keys may share */
};

struct node {
	uint64_t path, key;

	uint64_t count;
};

struct conversion {
	struct pp_archiving *archiving;
	struct pp_selection *selection;
	struct op_table files, nodes;
	struct op_pool paths, sessions, places;
	OP_VEC(struct odb_header) headers; /* by path, from 1 */
	struct pp_amount *totals;	   /* by event in the catalog */
	struct pp_mention weighted, skipped;
	uint64_t far_arcs;
	bool has_stacks;
};

/* "[ext4]" is ext4. */
static const char *plain_name(char text[NAME_MAX], const char *name)
{
	op_copy_text(text, NAME_MAX, name + (name[0] == '['));
	if (name[0] == '[' && op_ends_with(text, "]"))
		text[strlen(text) - 1] = '\0';
	for (char *at = text; *at; at++)
		if (!isalnum((unsigned char)*at) && *at != '-')
			*at = '_';
	return *text ? text : "_";
}

static bool is_kernel(const struct conversion *conversion, struct region region)
{
	const uint32_t kind =
		opdb_image(conversion->selection->catalog, (uint32_t)region.image)->kind;

	return kind == OPDB_IMAGE_KERNEL || kind == OPDB_IMAGE_MODULE;
}

/* A region that came from OProfile's files has its bounds in its name. */
static bool is_old_region(const struct conversion *conversion, uint32_t id,
			  struct odb_image *region, char text[NAME_MAX])
{
	const struct opdb_image *image = opdb_image(conversion->selection->catalog, id);
	const char *name = pp_text(conversion->selection, image->path);
	const char *bounds = image->kind == OPDB_IMAGE_ANON ? strstr(name, " (tgid:") : NULL;
	char *rest;

	if (!bounds)
		return false;
	snprintf(text, NAME_MAX, "%.*s", (int)(bounds - name), name);
	*region = (struct odb_image){ ODB_ANON, .name = text };
	region->tgid = (uint32_t)strtoul(bounds + strlen(" (tgid:"), &rest, 10);
	if (!op_starts_with(rest, " range:"))
		return false;
	region->start = strtoull(rest + strlen(" range:"), &rest, 16);
	region->end = strtoull(rest + (*rest == '-'), &rest, 16);
	return *rest == ')';
}

static struct odb_image name_region(const struct conversion *conversion, struct region region,
				    uint32_t tgid, char text[NAME_MAX])
{
	const struct opdb_image *image =
		opdb_image(conversion->selection->catalog, (uint32_t)region.image);
	const struct pp_archived_image *archived = &conversion->archiving->images[region.image];
	const char *name = pp_text(conversion->selection, image->path);
	struct odb_image old;

	if (is_old_region(conversion, (uint32_t)region.image, &old, text))
		return old;
	if (archived->place && archived->place[0] == '/' &&
	    (image->kind == OPDB_IMAGE_FILE ||
	     (image->kind == OPDB_IMAGE_KERNEL && archived->is_copied)))
		return (struct odb_image){ ODB_ROOT, .name = archived->place };
	if (image->kind == OPDB_IMAGE_KERNEL || strcmp(op_basename(name), NO_VMLINUX) == 0)
		return (struct odb_image){ ODB_KERN, .name = NO_VMLINUX };
	if (image->kind == OPDB_IMAGE_MODULE)
		return (struct odb_image){ ODB_KERN, .name = plain_name(text, name) };
	return (struct odb_image){
		ODB_ANON, image->kind == OPDB_IMAGE_VDSO ? "[vdso]" : plain_name(text, name),
		tgid == OPDB_ALL ? 0 : tgid, region.start, region.start + UINT32_MAX
	};
}

static struct odb_image name_app(const char *app, char text[NAME_MAX])
{
	if (app[0] == '/')
		return (struct odb_image){ ODB_ROOT, .name = app };
	return (struct odb_image){ ODB_KERN, .name = strcmp(app, "[kernel]") == 0
							     ? NO_VMLINUX
							     : plain_name(text, app) };
}

static void name_event(const struct conversion *conversion, uint32_t id, struct odb_path *path,
		       char text[NAME_MAX])
{
	const struct opdb_event *event = opdb_event(conversion->selection->catalog, id);
	const struct pp_amount total = conversion->totals[id];
	const char *mask = pp_text(conversion->selection, event->mask);
	const bool is_number = !*mask || op_parse_uint(mask, &path->mask);
	char whole[NAME_MAX];

	snprintf(whole, sizeof(whole), "%.100s%s%.60s", pp_text(conversion->selection, event->name),
		 is_number ? "" : "_", is_number ? "" : mask);
	path->event = plain_name(text, whole);
	path->period = event->period && !(event->flags & OPDB_EVENT_RATE)
			       ? event->period
			       : total.weight / OP_MAX(total.samples, 1);
	path->period = OP_MIN(OP_MAX(path->period, 1), UINT32_MAX);
}

static struct odb_header header_of(const struct conversion *conversion, const struct file_key *key,
				   const struct odb_path *path)
{
	const struct pp_archived_image *archived = &conversion->archiving->images[key->code.image];
	const uint64_t mtime = archived->is_copied ? (uint64_t)archived->mtime : UNKNOWN_MTIME;
	uint32_t cpu_type = TIMER_CPU, code = 0;

	pp_oprofile_code(conversion->selection->catalog, path->event, &cpu_type, &code);
	return (struct odb_header){
		.version = ODB_VERSION,
		.cpu_type = cpu_type,
		.event = code,
		.mask = (uint32_t)path->mask,
		.period = (uint32_t)path->period,
		.is_kernel = is_kernel(conversion, key->code),
		.callee_is_kernel = path->callee.kind && is_kernel(conversion, key->callee),
		.mhz = strtod(opdb_fact(conversion->selection->catalog, "mhz") ?: "0", NULL),
		.mtime = path->image.kind == ODB_ROOT || archived->is_copied ? mtime : 0,
		.anon_start = path->image.start,
		.callee_anon_start = path->callee.start,
	};
}

/* Gives the id of the file's path. */
static int name_file(struct conversion *conversion, const struct file_key *key)
{
	const struct opdb_context *context =
		opdb_context(conversion->selection->catalog, key->context);
	struct op_error *err = conversion->archiving->err;
	char names[4][NAME_MAX], inner[PATH_MAX], text[PATH_MAX];
	struct odb_path path = {
		.app = name_app(pp_text(conversion->selection, context->app), names[0]),
		.image = name_region(conversion, key->code, context->tgid, names[1]),
		.tgid = context->tgid,
		.tid = context->tid,
		.cpu = context->cpu,
	};

	if (key->callee.image != PP_NONE)
		path.callee = name_region(conversion, key->callee, context->tgid, names[2]);
	name_event(conversion, key->event, &path, names[3]);
	if (odb_path_format(inner, &path, err) < 0)
		return op_failure(err->code);
	if (op_path(text, "%s/%s", op_pool_text(&conversion->places, (uint32_t)key->session) + 1,
		    inner) < 0)
		return op_fail_errno(err, "cannot name the samples of %.400s", path.image.name);

	const int id = op_pool_add(&conversion->paths, text);

	if (id < 0 || ((size_t)id > conversion->headers.count &&
		       op_vec_push(&conversion->headers, header_of(conversion, key, &path)) < 0))
		return op_nomem(err);
	return id;
}

static int add_node(struct conversion *conversion, const struct file_key *key, uint64_t node_key,
		    uint64_t count)
{
	struct known_file *file = op_table_get(&conversion->files, key);

	if (!file)
		return op_nomem(conversion->archiving->err);

	const int path = file->path ? (int)file->path : name_file(conversion, key);

	if (path < 0)
		return path;
	file->path = (uint32_t)path;

	struct node *node =
		op_table_get(&conversion->nodes, &(struct node){ file->path, node_key, 0 });

	if (!node)
		return op_nomem(conversion->archiving->err);
	node->count += count;
	return 0;
}

static struct region region_of(const struct conversion *conversion, uint32_t image, uint64_t offset)
{
	const bool is_anonymous =
		opdb_image(conversion->selection->catalog, image)->kind >= OPDB_IMAGE_VDSO;
	struct odb_image old;
	char name[NAME_MAX];

	if (is_old_region(conversion, image, &old, name))
		return (struct region){ image, old.start };
	return (struct region){ image, is_anonymous ? offset & ~(uint64_t)UINT32_MAX : 0 };
}

static int add_arcs(struct conversion *conversion, struct file_key key,
		    const struct opdb_count *count)
{
	const struct pp_selection *selection = conversion->selection;
	const bool are_arcs = pp_is_arc(selection, count);
	uint64_t callee = count->offset - key.code.start;

	for (uint32_t stack = count->callers; stack;) {
		const struct opdb_frame *frame = opdb_frame(selection->reader, stack);
		const uint64_t return_address = frame->offset + !are_arcs;

		if (opdb_image(selection->catalog, frame->image)->kind == OPDB_IMAGE_MARKER)
			break;
		conversion->has_stacks |= !are_arcs;
		key.callee = key.code;
		key.code = region_of(conversion, frame->image, return_address);

		const uint64_t caller = return_address - key.code.start;

		if ((caller | callee) > UINT32_MAX)
			conversion->far_arcs += count->samples;
		else if (pp_archive_code(conversion->archiving, frame->image, frame->offset) < 0 ||
			 add_node(conversion, &key, caller << 32 | callee, count->samples) < 0)
			return op_failure(conversion->archiving->err->code);
		callee = caller;
		stack = frame->parent;
	}
	return 0;
}

/* Gives the id of its place, which is that of its folder too. */
static int session_read(struct conversion *conversion)
{
	const struct pp_selection *selection = conversion->selection;
	const char *dir = opdb_session_of(selection->reader, selection->commit_read);
	const int known = op_pool_find(&conversion->sessions, dir);
	char place[PATH_MAX];

	if (known >= 0)
		return known;
	if (pp_archive_session(conversion->archiving, dir, place) < 0)
		return op_failure(conversion->archiving->err->code);

	const int id = op_pool_add(&conversion->places, place);

	if (id < 0 || op_pool_add(&conversion->sessions, dir) < 0)
		return op_nomem(conversion->archiving->err);
	return id;
}

static int add_count(void *arg, const struct opdb_count *count)
{
	struct conversion *conversion = arg;

	if (!count->samples ||
	    opdb_event(conversion->selection->catalog, count->event)->flags & OPDB_EVENT_NET)
		return 0;

	const int session = session_read(conversion);
	const struct file_key key = {
		.code = region_of(conversion, count->image, count->offset),
		.callee = { .image = PP_NONE },
		.context = count->context,
		.event = count->event,
		.session = (uint64_t)session,
	};

	if (session < 0 || pp_archive_code(conversion->archiving, count->image, count->offset) < 0)
		return op_failure(conversion->archiving->err->code);
	if (pp_is_arc(conversion->selection, count))
		return add_arcs(conversion, key, count);
	conversion->archiving->samples += count->samples;
	if (add_node(conversion, &key, count->offset - key.code.start, count->samples) < 0)
		return op_failure(conversion->archiving->err->code);
	return add_arcs(conversion, key, count);
}

static int weigh_count(void *arg, const struct opdb_count *count)
{
	struct conversion *conversion = arg;
	const struct opdb_event *event = opdb_event(conversion->selection->catalog, count->event);
	const char *name = pp_text(conversion->selection, event->name);
	struct pp_amount *total = &conversion->totals[count->event];
	const bool had_none = !pp_amount_any(*total);

	if (event->flags & OPDB_EVENT_NET || !count->samples) {
		if (had_none && count->weight)
			pp_mention(&conversion->skipped, name);
		return 0;
	}
	pp_amount_add(total, count->samples, count->weight);
	if (count->weight != count->samples * event->period)
		pp_mention(&conversion->weighted, name);
	return 0;
}

static int by_path_and_key(const void *left, const void *right)
{
	const struct node *a = left, *b = right;

	return OP_COMPARE(a->path, b->path) ?: OP_COMPARE(a->key, b->key);
}

/* Spoils the table of nodes. */
static int write_files(struct conversion *conversion)
{
	const struct pp_archiving *archiving = conversion->archiving;
	struct node *node = op_table_at(&conversion->nodes, 0);
	const struct node *const end = node + conversion->nodes.count;

	qsort(node, conversion->nodes.count, sizeof(*node), by_path_and_key);
	while (node < end) {
		const uint32_t id = (uint32_t)node->path;
		const char *path = op_pool_text(&conversion->paths, id);
		OP_AUTO(odb_file_free)
		struct odb_file file = { .header = conversion->headers.at[id - 1] };
		const int rc = pp_make_parents(archiving->fd, path);

		if (rc < 0)
			return op_fail(archiving->err, -rc, "cannot write %.800s: %s", path,
				       strerror(-rc));
		for (; node < end && node->path == id; node++)
			if (op_vec_push(&file.samples,
					(struct odb_sample){ node->key, node->count }) < 0)
				return op_nomem(archiving->err);
		if (odb_file_write(&file, archiving->fd, path, archiving->err) < 0)
			return op_failure(archiving->err->code);
	}
	return odb_abi_write(archiving->fd, &(OPDB_SYSTEM_DIR "/" ODB_ABI_FILE)[1], archiving->err);
}

static void tell_what_is_lost(const struct conversion *conversion)
{
	const struct op_log *log = conversion->archiving->log;
	const struct opdb_catalog *catalog = conversion->selection->catalog;

	op_notice(log,
		  "OProfile's format holds no times, losses, cgroups, thread names or stored "
		  "symbols%s%s",
		  conversion->has_stacks ? "; stacks become arcs between two functions" : "",
		  opdb_count_of(catalog, OPDB_TABLES) ? "; features' spans and gauges are left out"
						      : "");
	if (conversion->weighted.text[0])
		op_notice(log, "it holds no weights, so every sample counts alike for %s",
			  conversion->weighted.text);
	if (conversion->skipped.text[0])
		op_notice(log, "events that have only weights are left out: %s",
			  conversion->skipped.text);
	if (conversion->far_arcs)
		op_notice(log, "%" PRIu64 " arcs are left out, as they lie beyond 4 GiB in a file",
			  conversion->far_arcs);
}

static void free_conversion(struct conversion *conversion)
{
	op_table_free(&conversion->files);
	op_table_free(&conversion->nodes);
	op_pool_free(&conversion->paths);
	op_pool_free(&conversion->sessions);
	op_pool_free(&conversion->places);
	op_vec_free(&conversion->headers);
	free(conversion->totals);
}

int pp_archive_as_oprofile(struct pp_archiving *archiving)
{
	struct pp_selection *selection = &archiving->selection;
	struct op_error *err = archiving->err;
	OP_AUTO(free_conversion)
	struct conversion conversion = {
		.archiving = archiving,
		.selection = selection,
		.files = OP_MAP(struct known_file, path),
		.nodes = OP_MAP(struct node, count),
		.totals = calloc(opdb_count_of(selection->catalog, OPDB_EVENTS) + 1,
				 sizeof(struct pp_amount)),
	};

	if (!conversion.totals)
		return op_nomem(err);
	if (pp_each_stored_count(selection, PP_NONE, weigh_count, &conversion, err) < 0 ||
	    pp_each_stored_count(selection, PP_NONE, add_count, &conversion, err) < 0 ||
	    pp_each_arc(selection, PP_NONE, add_count, &conversion, err) < 0)
		return op_failure(err->code);
	if (!conversion.nodes.count)
		return pp_nothing_matches(selection, err);
	tell_what_is_lost(&conversion);
	return archiving->list ? 0 : write_files(&conversion);
}
