#include "libpp/oprofile_images.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libimage/elf.h"
#include "libpp/binaries.h"
#include "libpp/oprofile_symbols.h"

#define KALLSYMS "/proc/kallsyms"
#define NO_VMLINUX "no-vmlinux"
#define MAX_NOTICES 20
#define MAX_MODULE_DEPTH 12
#define REMEDY "read OProfile's files with --root or --image-path naming "

void pp_old_images_init(struct pp_old_images *images, struct opdb_batch *batch,
			const struct pp_spec *spec)
{
	*images = (struct pp_old_images){ batch, spec, .table = OP_MAP(struct pp_old_image, id) };
}

void pp_old_images_free(struct pp_old_images *images)
{
	op_table_free(&images->table);
	op_pool_free(&images->paths);
}

int pp_old_notice(struct pp_old_images *images, const char *fmt, ...)
{
	char text[2 * PATH_MAX] = "more of OProfile's files, or their binaries, have such faults";
	va_list args;

	va_start(args, fmt);
	if (images->nr_notices++ < MAX_NOTICES)
		vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	return opdb_batch_fact(images->batch, OPDB_NOTICE, text);
}

int pp_old_image_name(struct pp_old_images *images, const struct odb_image *image)
{
	char name[PATH_MAX];

	if (image->kind != ODB_ANON)
		return opdb_batch_string(images->batch, image->name);
	snprintf(name, sizeof(name), "%.255s (tgid:%" PRIu32 " range:0x%" PRIx64 "-0x%" PRIx64 ")",
		 op_basename(image->name), image->tgid, image->start, image->end);
	return opdb_batch_string(images->batch, name);
}

/* The search for one image's file. One with the recorded time wins over any before it. */
struct hunt {
	uint64_t wanted;
	char path[PATH_MAX]; /* "" until one is found */
	uint64_t mtime;
};

/* Gives true if the search is over. */
static bool consider(struct hunt *hunt, const char *folder, const char *name, bool must_match)
{
	char path[PATH_MAX];
	struct stat st;

	if (!folder || op_path(path, "%s%s%s", folder, *name == '/' ? "" : "/", name) < 0 ||
	    stat(path, &st) < 0 || !S_ISREG(st.st_mode))
		return false;

	const bool matches = !hunt->wanted || (uint64_t)st.st_mtime == hunt->wanted;

	if (matches || (!hunt->path[0] && !must_match)) {
		op_copy_text(hunt->path, sizeof(hunt->path), path);
		hunt->mtime = (uint64_t)st.st_mtime;
	}
	return matches;
}

static bool is_foreign(const struct pp_spec *spec)
{
	return pp_spec_archive(spec) || spec->root;
}

/* In the order of libpp/binaries.c, which must find the same file again. */
static void find_file(struct hunt *hunt, const struct pp_spec *spec, const char *path)
{
	if (consider(hunt, pp_spec_archive(spec), path, false) ||
	    consider(hunt, spec->root, path, false))
		return;
	op_vec_each(folder, &spec->image_path)
		if (consider(hunt, *folder, op_basename(path), false) ||
		    consider(hunt, *folder, path, false))
			return;
	/* Another machine's library is not ours for having the same path. */
	if (hunt->wanted || !is_foreign(spec))
		consider(hunt, "", path, is_foreign(spec));
}

/* The kernel writes a module's dashes as underscores. */
static bool is_module_file(const char *file, const char *name)
{
	for (; *name; name++, file++)
		if (*file != *name && !(*file == '-' && *name == '_'))
			return false;
	return !*file || strcmp(file, ".ko") == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): to a depth of MAX_MODULE_DEPTH */
static bool find_module_in(struct hunt *hunt, const char *folder, const char *name, int depth)
{
	OP_AUTO_DIR DIR *dir = op_open_dir(AT_FDCWD, folder);
	char path[PATH_MAX];
	struct stat st;

	for (const char *entry; dir && (entry = op_next_name(dir));) {
		if (is_module_file(entry, name) && consider(hunt, folder, entry, false))
			return true;
		if (depth < MAX_MODULE_DEPTH && op_path(path, "%s/%s", folder, entry) == 0 &&
		    lstat(path, &st) == 0 && S_ISDIR(st.st_mode) &&
		    find_module_in(hunt, path, name, depth + 1))
			return true;
	}
	return false;
}

static void find_module(struct hunt *hunt, const struct pp_spec *spec, const char *name)
{
	const char *const trees[] = { pp_spec_archive(spec), spec->root, "" };
	char path[PATH_MAX];

	for (size_t i = 0; i < OP_COUNT_OF(trees); i++)
		op_vec_each(folder, &spec->image_path)
			if (trees[i] && (!*trees[i] || **folder == '/') &&
			    op_path(path, "%s%s", trees[i], *folder) == 0 &&
			    find_module_in(hunt, path, name, 0))
				return;
}

/* NULL on failure. */
static struct opimg *open_binary(const char *path, struct op_error *err)
{
	OP_AUTO_FD int fd = op_open_regular(AT_FDCWD, path, 0);
	struct opimg *file;

	if (fd < 0)
		op_set_error(err, -fd, "%s", strerror(-fd));
	if (fd < 0 || opimg_open(&file, fd, err) < 0)
		return NULL;
	file->owns_fd = true;
	op_take_fd(&fd);
	return file;
}

static int name_by(struct pp_old_images *images, struct pp_old_image *image,
		   enum pp_old_naming naming, const char *path)
{
	const int file = op_pool_add(&images->paths, path);

	image->naming = naming;
	image->file = (uint32_t)file;
	return OP_MIN(file, 0);
}

static bool is_relocatable(const struct opimg *file)
{
	GElf_Ehdr header;

	return file->elf && gelf_getehdr(file->elf, &header) && header.e_type == ET_REL;
}

static int identify(struct pp_old_images *images, struct pp_old_image *image,
		    struct opdb_image *entry, const char *path, bool is_kernel)
{
	struct op_error why;
	OP_AUTO(opimg_drop) struct opimg *file = open_binary(path, &why);
	struct opimg_identity identity;

	if (!file || opimg_identify(file, &identity, &why) < 0)
		return pp_old_notice(images, "cannot read %s, so its code has no names: %s", path,
				     why.text);
	if (entry->kind == OPDB_IMAGE_MODULE || (is_kernel && is_relocatable(file))) {
		entry->kind = OPDB_IMAGE_MODULE;
		return name_by(images, image, PP_OLD_MODULE, path);
	}

	const int build_id = opdb_batch_string(images->batch, identity.build_id);
	const int digest = opdb_batch_string(images->batch, identity.digest);

	if (build_id < 0 || digest < 0)
		return -ENOMEM;
	*entry = (struct opdb_image){ OPDB_IMAGE_FILE, entry->path, (uint32_t)build_id,
				      (uint32_t)digest, identity.size };
	if (is_kernel)
		image->base = opimg_extent_of(opimg_section_named(file, ".text")).offset;
	return name_by(images, image, PP_OLD_BINARY, path);
}

static int learn_file(struct pp_old_images *images, struct pp_old_image *image,
		      struct opdb_image *entry, const struct pp_old_mention *mention)
{
	const char *name = mention->image->name;
	struct hunt hunt = { .wanted = mention->mtime };

	if (mention->image->kind == ODB_KERN) {
		entry->kind = OPDB_IMAGE_MODULE;
		find_module(&hunt, images->spec, name);
	} else {
		find_file(&hunt, images->spec, name);
	}
	if (!hunt.path[0] && mention->image->kind == ODB_ROOT && hunt.wanted &&
	    access(name, F_OK) == 0)
		return pp_old_notice(images,
				     "%s was not found, and this machine's has another "
				     "modification time, so its code has no names; " REMEDY
				     "where the profiled build is",
				     name);
	if (!hunt.path[0])
		return pp_old_notice(images,
				     "%s was not found, so its code has no names; " REMEDY
				     "where the profiled build is",
				     name);
	image->mtime = hunt.mtime;
	return identify(images, image, entry, hunt.path, mention->is_kernel);
}

static int learn_kallsyms(struct pp_old_images *images, struct pp_old_image *image)
{
	struct hunt hunt = { 0 };

	find_file(&hunt, images->spec, KALLSYMS);
	if (!hunt.path[0])
		return pp_old_notice(images,
				     "the kernel's code has no names; " REMEDY
				     "a folder with a copy of the profiled kernel's " KALLSYMS);
	if (strcmp(hunt.path, KALLSYMS) == 0 &&
	    pp_old_notice(images, "the kernel's names are the running kernel's; if another was "
				  "profiled, " REMEDY "a folder with a copy of its " KALLSYMS) < 0)
		return -ENOMEM;
	return name_by(images, image, PP_OLD_KALLSYMS, hunt.path);
}

static int learn_region(struct pp_old_images *images, struct pp_old_image *image,
			struct opdb_image *entry, const struct pp_old_mention *mention)
{
	const struct odb_image *region = mention->image;
	char path[PATH_MAX];

	image->base = region->start;
	image->naming = PP_OLD_REGION;
	if (op_path(path, "%s/{anon:%s}/%" PRIu32 ".jo", mention->folder, region->name,
		    region->tgid) < 0 ||
	    access(path, F_OK) < 0)
		return 0;

	const int name = opdb_batch_string(images->batch, op_basename(path));

	entry->path = (uint32_t)name;
	return name < 0 ? name : name_by(images, image, PP_OLD_JIT, path);
}

/* Gives its id in the batch. */
static int learn(struct pp_old_images *images, struct pp_old_image *image, uint32_t name,
		 const struct pp_old_mention *mention)
{
	const struct odb_image *named = mention->image;
	struct opdb_image entry = { .kind = OPDB_IMAGE_FILE, .path = name };
	int rc = 0;

	if (named->kind == ODB_ANON) {
		entry.kind = OPDB_IMAGE_ANON;
		rc = learn_region(images, image, &entry, mention);
	} else if (strcmp(named->name + (named->kind == ODB_ROOT), NO_VMLINUX) == 0) {
		entry.kind = OPDB_IMAGE_NONE;
	} else if (strcmp(named->name, KALLSYMS) == 0 ||
		   (named->kind == ODB_KERN && strcmp(named->name, "kallsyms") == 0)) {
		entry.kind = OPDB_IMAGE_KERNEL;
		rc = learn_kallsyms(images, image);
	} else {
		rc = learn_file(images, image, &entry, mention);
	}
	return rc < 0 ? rc : opdb_catalog_add(&images->batch->catalog, OPDB_IMAGES, &entry);
}

int pp_old_image_get(struct pp_old_images *images, const struct pp_old_mention *mention,
		     struct pp_old_image *found)
{
	const struct odb_image *named = mention->image;
	const int name = pp_old_image_name(images, named);
	const struct pp_old_image key = { named->kind == ODB_ANON ? 0 : (uint32_t)name, named->tgid,
					  named->start, .end = named->end };
	struct pp_old_image *image = name < 0 ? NULL : op_table_get(&images->table, &key);

	if (!image)
		return -ENOMEM;
	if (!image->is_known) {
		const int id = learn(images, image, (uint32_t)name, mention);

		if (id < 0)
			return id;
		image->id = (uint32_t)id;
		image->is_known = true;
	}
	*found = *image;
	if (image->is_doubted || !image->file || !image->mtime || !mention->mtime ||
	    image->mtime == mention->mtime)
		return 0;
	image->is_doubted = true;
	return pp_old_notice(
		images,
		"warning: the last modified time of %s is not that of the file that "
		"OProfile sampled, so its names may be wrong; if it was rebuilt, " REMEDY
		"the old build",
		op_pool_text(&images->paths, image->file));
}

struct naming {
	struct pp_old_images *images;
	const struct pp_old_image *image;
	OP_VEC(uint64_t) offsets; /* sorted */
};

static int keep_name(void *arg, const struct opimg_name *name)
{
	static const uint32_t kinds[] = { [OPIMG_SYMBOL] = OPDB_NAME_SYMBOL,
					  [OPIMG_FUNCTION] = OPDB_NAME_FUNCTION,
					  [OPIMG_GAP] = OPDB_NAME_GAP };
	const struct naming *naming = arg;

	return opdb_names_add(&naming->images->batch->names,
			      &(struct opdb_name){ naming->image->id, kinds[name->kind],
						   name->start, name->size, name->address,
						   name->text });
}

/* A region is one symbol, named as its image is. */
static int name_region(struct naming *naming)
{
	const struct opdb_catalog *catalog = &naming->images->batch->catalog;
	const struct pp_old_image *image = naming->image;
	const uint64_t last = naming->offsets.at[naming->offsets.count - 1];
	const char *text = opdb_text(catalog, opdb_image(catalog, image->id)->path);

	if (last < image->start || last == UINT64_MAX)
		return 0;
	return keep_name(naming,
			 &(struct opimg_name){ OPIMG_SYMBOL, image->start, last - image->start + 1,
					       image->start, text });
}

static int name_from_file(struct naming *naming, char *path, struct op_error *err)
{
	const enum pp_old_naming how = naming->image->naming;
	OP_AUTO(pp_old_symbols_free) struct pp_old_symbols symbols = { 0 };
	OP_AUTO(opimg_drop)
	struct opimg *file = how == PP_OLD_KALLSYMS ? NULL : open_binary(path, err);
	const struct pp_binary binary = { .file = file, .name = path, .path = path };
	const uint64_t *offsets = naming->offsets.at;
	const size_t count = naming->offsets.count;

	if (!file && how != PP_OLD_KALLSYMS)
		return op_failure(err->code);
	if (how == PP_OLD_BINARY)
		return pp_binary_name(naming->images->spec, &binary, offsets, count, keep_name,
				      naming, err);

	const int rc = file ? pp_old_symbols_of_object(&symbols, file, how == PP_OLD_MODULE, err)
			    : pp_old_symbols_of_kernel(&symbols, path, err);

	return rc ?: pp_old_symbols_find(&symbols, offsets, count, keep_name, naming);
}

static int name_image(struct naming *naming)
{
	struct pp_old_images *images = naming->images;
	char path[PATH_MAX];
	struct op_error why;

	if (naming->image->naming == PP_OLD_UNNAMED)
		return 0;
	if (naming->image->naming == PP_OLD_REGION)
		return name_region(naming);
	op_copy_text(path, sizeof(path), op_pool_text(&images->paths, naming->image->file));

	const int rc = name_from_file(naming, path, &why);

	if (rc < 0 && rc != -ENOMEM)
		return pp_old_notice(images, "cannot take names from %s: %s", path, why.text);
	return rc;
}

struct place {
	uint64_t image, offset;
};

static int compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;

	return OP_COMPARE(a->image, b->image) ?: OP_COMPARE(a->offset, b->offset);
}

int pp_old_images_name(struct pp_old_images *images)
{
	const struct opdb_batch *batch = images->batch;
	OP_AUTO_FREE OP_VEC(struct place) places = { 0 };
	OP_AUTO_FREE uint32_t *entry_of = calloc(images->table.count + 1, sizeof(*entry_of));
	struct naming naming = { .images = images };
	int rc = entry_of ? 0 : -ENOMEM;

	op_table_each(struct opdb_count, count, &batch->counts)
		rc = rc ?: op_vec_push(&places, (struct place){ count->image, count->offset });
	op_table_each(struct opdb_frame, frame, &batch->frames)
		rc = rc ?: op_vec_push(&places, (struct place){ frame->image, frame->offset });
	if (rc < 0)
		return rc;
	/* The regions of one PID.jo are one image, and any of them leads to its names. */
	op_table_each(struct pp_old_image, image, &images->table)
		entry_of[image->id] = op_table_id(&images->table, image);
	op_vec_sort(&places, compare_places);
	for (size_t i = 0; rc == 0 && i < places.count; i++) {
		const struct place *place = &places.at[i];

		if (!i || compare_places(place - 1, place) != 0)
			rc = op_vec_push(&naming.offsets, place->offset);
		if (rc < 0 || (i + 1 < places.count && place[1].image == place->image))
			continue;
		naming.image = op_table_at(&images->table, entry_of[place->image]);
		rc = name_image(&naming);
		naming.offsets.count = 0;
	}
	op_vec_free(&naming.offsets);
	return rc;
}
