#include "daemon/sites.h"

/* Below this, nodes that are not held wait for the sweep of the next sync. */
#define FEWEST_TO_SWEEP ((size_t)16 << 20)
/* A full table is swept again once this share of its nodes may have come free. */
#define SWEEP_SHARE 64
/* A node's share of the index that finds it. */
#define SLOT_BYTES 16

struct frame_key {
	struct opd_image *image; /* held; NULL in a root */
	uint64_t offset;
	uint32_t parent, is_guess;
};

struct opd_site_node {
	struct frame_key key;
	uint32_t root; /* 0 while the node is free */
	uint32_t holds, nr_children;
	union {
		uint32_t last_child; /* a hint */
		uint32_t next_free;
	};
	union {
		struct opd_owner *owner; /* of a root */
		char *symbol;		 /* of a frame that is known by name alone */
	};
	uint64_t time; /* when it was last held, which says what a JIT had at its addresses */

	uint32_t parcel_serial;
	uint32_t id;	/* in that parcel: a root's context, or a frame's image */
	uint32_t stack; /* likewise; 0 until the frame is needed as one */
};

struct root_entry {
	struct opd_owner owner;

	uint32_t site;
};

#define NODE_BYTES (sizeof(struct opd_site_node) + SLOT_BYTES)
#define ROOT_BYTES (NODE_BYTES + 2 * sizeof(struct opd_owner))

void opd_sites_init(struct opd_sites *sites, struct opd_tally *tally)
{
	*sites = (struct opd_sites){
		.tally = tally,
		.roots = OP_MAP(struct root_entry, site),
		.max_bytes = OPD_MAX_SITE_BYTES,
		.sweep_above = FEWEST_TO_SWEEP,
	};
}

static inline bool is_same_frame(const struct frame_key *a, const struct frame_key *b)
{
	return a->offset == b->offset && a->image == b->image && a->parent == b->parent &&
	       a->is_guess == b->is_guess;
}

/* The image's address is unknown to programs, so none can prepare collisions. */
static inline uint32_t hash_of(const struct frame_key *key)
{
	const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
	const uint64_t mixed = (key->offset ^ (uintptr_t)key->image * golden) * golden;

	return (uint32_t)(((mixed ^ mixed >> 32) + key->parent) * golden >> 32);
}

/* The slot of @key's node, or the free one where it belongs. */
static inline struct op_slot *probe(const struct opd_sites *sites, const struct frame_key *key)
{
	const uint32_t hash = hash_of(key);

	for (uint32_t at = hash;; at++) {
		struct op_slot *slot = &sites->frames.slots[at & sites->frames.mask];

		if (!slot->entry ||
		    (slot->hash == hash && is_same_frame(&sites->nodes.at[slot->entry].key, key)))
			return slot;
	}
}

static void hold_image(struct opd_image *image)
{
	opd_image_hold(image)->sites++;
}

static void release_image(struct opd_image *image)
{
	image->sites--;
	opd_image_release(image);
}

static size_t bytes_of_frame(const char *symbol)
{
	return NODE_BYTES + (symbol ? strlen(symbol) + 1 : 0);
}

static void free_root(struct opd_sites *sites, struct opd_owner *owner)
{
	op_table_remove(&sites->roots, op_table_find(&sites->roots, owner));
	release_image(owner->app);
	opd_cgroup_release(owner->cgroup);
	if (owner->process)
		owner->process->sites--;
	opd_process_release(owner->process);
	free(owner);
	sites->bytes -= ROOT_BYTES;
}

static void free_frame(struct opd_sites *sites, const struct opd_site_node *node)
{
	op_index_remove(&sites->frames, probe(sites, &node->key));
	release_image(node->key.image);
	sites->nodes.at[node->key.parent].nr_children--;
	sites->bytes -= bytes_of_frame(node->symbol);
	free(node->symbol);
}

/* Frees @site, and then its callers, for as long as nothing else needs them. */
static void prune(struct opd_sites *sites, uint32_t site)
{
	while (site) {
		struct opd_site_node *node = &sites->nodes.at[site];

		if (!node->root || node->holds || node->nr_children)
			return;
		site = node->key.parent;
		if (site)
			free_frame(sites, node);
		else
			free_root(sites, node->owner);
		*node = (struct opd_site_node){ 0 };
	}
}

void opd_sites_sweep(struct opd_sites *sites)
{
	if (!sites->nr_let_go)
		return;
	for (uint32_t site = 1; site < sites->nodes.count; site++)
		prune(sites, site);
	sites->first_free = sites->last_root = 0;
	for (size_t site = sites->nodes.count; site-- > 1;) {
		if (sites->nodes.at[site].root)
			continue;
		sites->nodes.at[site].next_free = sites->first_free;
		sites->first_free = (uint32_t)site;
	}
	sites->nr_let_go = 0;
	sites->sweep_above = OP_MAX(2 * sites->bytes, FEWEST_TO_SWEEP);
}

void opd_sites_free(struct opd_sites *sites)
{
	op_vec_each(node, &sites->nodes)
		node->holds = 0;
	for (uint32_t site = 1; site < sites->nodes.count; site++)
		prune(sites, site);
	op_vec_free(&sites->nodes);
	op_vec_free(&sites->scratch);
	op_table_free(&sites->roots);
	free(sites->frames.slots);
}

/* Not while a site is being made: nothing holds its callers yet. */
static void sweep_if_crowded(struct opd_sites *sites)
{
	const size_t nearly_full = sites->max_bytes - sites->max_bytes / 8;

	if (sites->bytes > OP_MIN(sites->sweep_above, nearly_full) &&
	    sites->nr_let_go > sites->nodes.count / SWEEP_SHARE)
		opd_sites_sweep(sites);
}

/* Whether add_node() can be called for one of @bytes. */
static bool reserve_node(struct opd_sites *sites, size_t bytes)
{
	if (sites->bytes + bytes > sites->max_bytes || op_vec_reserve(&sites->nodes, 2) < 0)
		return false;
	if (!sites->nodes.count)
		sites->nodes.at[sites->nodes.count++] = (struct opd_site_node){ 0 };
	return true;
}

static uint32_t add_node(struct opd_sites *sites, struct opd_site_node node, size_t bytes)
{
	const uint32_t site = sites->first_free ?: (uint32_t)sites->nodes.count++;

	if (sites->first_free)
		sites->first_free = sites->nodes.at[site].next_free;
	node.root = node.root ?: site;
	sites->nodes.at[site] = node;
	sites->bytes += bytes;
	return site;
}

static uint32_t add_root(struct opd_sites *sites, const struct opd_owner *owner)
{
	OP_AUTO_FREE struct opd_owner *copy = NULL;
	struct root_entry *entry;

	if (!reserve_node(sites, ROOT_BYTES) || !(copy = malloc(sizeof(*copy))) ||
	    !(entry = op_table_get(&sites->roots, owner)))
		return 0;
	*copy = *owner;
	hold_image(owner->app);
	opd_cgroup_hold(owner->cgroup);
	if (owner->process)
		opd_process_hold(owner->process)->sites++;
	entry->site =
		add_node(sites, (struct opd_site_node){ .owner = op_take(&copy) }, ROOT_BYTES);
	return entry->site;
}

static uint32_t get_root(struct opd_sites *sites, const struct opd_owner *owner)
{
	if (sites->last_root &&
	    memcmp(sites->nodes.at[sites->last_root].owner, owner, sizeof(*owner)) == 0)
		return sites->last_root;

	const struct root_entry *entry = op_table_find(&sites->roots, owner);

	sites->last_root = entry ? entry->site : add_root(sites, owner);
	return sites->last_root;
}

static uint32_t add_frame(struct opd_sites *sites, const struct frame_key *key, const char *symbol)
{
	const size_t bytes = bytes_of_frame(symbol);
	struct opd_site_node node = { .key = *key, .root = sites->nodes.at[key->parent].root };
	OP_AUTO_FREE char *copy = NULL;

	if (!reserve_node(sites, bytes) || (symbol && !(copy = strdup(symbol))) ||
	    op_index_reserve(&sites->frames) < 0) {
		/* The callers that were made for it are held by nothing. */
		sites->nr_let_go += !sites->nodes.at[key->parent].nr_children;
		return 0;
	}
	node.symbol = op_take(&copy);
	hold_image(key->image);
	sites->nodes.at[key->parent].nr_children++;

	struct op_slot *slot = probe(sites, key);

	*slot = (struct op_slot){ hash_of(key), add_node(sites, node, bytes) };
	sites->frames.used++;
	return slot->entry;
}

/* Most frames call what they called last time, and those need no hashing. */
static inline uint32_t get_frame(struct opd_sites *sites, uint32_t parent, struct opd_caller frame,
				 const char *symbol)
{
	if (!parent)
		return 0;

	const struct frame_key key = { frame.place.image, frame.place.offset, parent,
				       frame.is_guess };
	uint32_t site = sites->nodes.at[parent].last_child;

	if (is_same_frame(&sites->nodes.at[site].key, &key))
		return site;
	site = sites->frames.used ? probe(sites, &key)->entry : 0;
	site = site ?: add_frame(sites, &key, symbol);
	sites->nodes.at[parent].last_child = site;
	return site;
}

static uint32_t hold(struct opd_sites *sites, uint32_t site, uint64_t time)
{
	if (site) {
		sites->nodes.at[site].time = time;
		opd_sites_keep(sites, site);
	}
	return site;
}

uint32_t opd_sites_hold(struct opd_sites *sites, const struct opd_owner *owner,
			struct opd_place leaf, const struct opd_caller *callers, size_t depth,
			uint64_t time)
{
	sweep_if_crowded(sites);

	uint32_t site = get_root(sites, owner);

	while (depth--)
		site = get_frame(sites, site, callers[depth], NULL);
	if (leaf.image)
		site = get_frame(sites, site, (struct opd_caller){ leaf, false }, NULL);
	return hold(sites, site, time);
}

uint32_t opd_sites_hold_named(struct opd_sites *sites, uint32_t caller, struct opd_image *label,
			      const char *symbol)
{
	const struct opd_caller frame = { { label, opd_offset_of_symbol(symbol) }, false };

	sweep_if_crowded(sites);

	/* A variable calls nothing, and must not get into the stack of a count. */
	const struct opd_site_node *node = &sites->nodes.at[caller];
	const uint32_t parent = opdb_is_data(node->key.offset) ? node->root : caller;
	const uint32_t site = get_frame(sites, parent, frame, symbol);

	return hold(sites, site, sites->nodes.at[caller].time);
}

bool opd_sites_is_held(const struct opd_sites *sites, uint64_t site)
{
	return site < sites->nodes.count && sites->nodes.at[site].holds;
}

/* A site with more holds than can be counted is held for good. */
void opd_sites_keep(struct opd_sites *sites, uint32_t site)
{
	sites->nodes.at[site].holds += sites->nodes.at[site].holds < UINT32_MAX;
}

void opd_sites_release(struct opd_sites *sites, uint32_t site)
{
	struct opd_site_node *node = &sites->nodes.at[site];

	if (node->holds < UINT32_MAX && !--node->holds)
		sites->nr_let_go++;
}

/* Gives the stack that ends in @node, which has been entered, or -ENOMEM. A root's is empty. */
static int stack_of(struct opd_sites *sites, struct opd_site_node *node)
{
	if (node->stack || !node->key.parent)
		return (int)node->stack;

	const struct opdb_frame frame = { sites->nodes.at[node->key.parent].stack, node->id,
					  node->key.offset,
					  node->key.is_guess ? OPDB_FRAME_GUESSED : 0 };
	const int stack = opdb_stack_push(&sites->tally->parcel.batch.frames, &frame);

	node->stack = (uint32_t)OP_MAX(stack, 0);
	return stack;
}

/* @node's parent has been entered. */
static bool enter_node(struct opd_sites *sites, struct opd_site_node *node, uint64_t time)
{
	const struct opd_owner *owner = sites->nodes.at[node->root].owner;
	struct opd_tally *tally = sites->tally;
	int id;

	if (!node->key.parent)
		id = opd_tally_owner(tally, owner);
	else if (stack_of(sites, &sites->nodes.at[node->key.parent]) < 0)
		return false;
	else if (node->symbol)
		id = opd_tally_symbol(tally, node->key.image, node->symbol);
	else
		id = opd_tally_code(tally, owner, node->key.image, time);
	if (id < 0)
		return false;
	node->parcel_serial = tally->serial;
	node->id = (uint32_t)id;
	node->stack = 0;
	return true;
}

/* Puts a site's context, callers and image in the batch being filled. False if it has no room. */
static bool enter(struct opd_sites *sites, uint32_t site)
{
	struct opd_site_node *nodes = sites->nodes.at;

	if (sites->tally->no_room)
		return false;
	sites->scratch.count = 0;
	for (uint32_t at = site; at && nodes[at].parcel_serial != sites->tally->serial;
	     at = nodes[at].key.parent)
		if (op_vec_push(&sites->scratch, at) < 0)
			return false;
	for (size_t i = sites->scratch.count; i-- > 0;)
		if (!enter_node(sites, &nodes[sites->scratch.at[i]], nodes[site].time))
			return false;
	return true;
}

static struct opd_image *unknown_image(const struct opd_sites *sites, uint32_t root)
{
	return sites->nodes.at[root].owner->app->owner->fixed[OPD_IMAGE_UNKNOWN];
}

/* A root has no code, and a variable is none. */
static bool make_key(struct opd_sites *sites, uint32_t site, struct opdb_count *key)
{
	const struct opd_site_node *node = &sites->nodes.at[site];
	const struct opd_site_node *root = &sites->nodes.at[node->root];

	if (node != root && !opdb_is_data(node->key.offset)) {
		if (!enter(sites, site))
			return false;
		*key = (struct opdb_count){ .image = node->id,
					    .context = root->id,
					    .callers = sites->nodes.at[node->key.parent].stack,
					    .offset = node->key.offset };
		return true;
	}
	if (!enter(sites, node->root))
		return false;

	const int image =
		opd_tally_code(sites->tally, root->owner, unknown_image(sites, node->root), 0);

	*key = (struct opdb_count){ .image = (uint32_t)image, .context = root->id };
	return image >= 0;
}

static bool is_wanted(const struct opd_sites *sites, const struct opd_site_node *node)
{
	return opd_owner_app(sites->nodes.at[node->root].owner)->is_wanted ||
	       (node->key.image && node->key.image->is_wanted);
}

void opd_sites_count(struct opd_sites *sites, uint32_t site, uint32_t event, uint64_t samples,
		     uint64_t weight)
{
	struct opdb_count key;

	if (is_wanted(sites, &sites->nodes.at[site]))
		opd_tally_count(sites->tally, make_key(sites, site, &key) ? &key : NULL, event,
				samples, weight);
	else
		opd_tally_lose(sites->tally, event, OPDB_LOST_FILTERED, samples);
}

uint64_t opd_sites_cell(struct opd_sites *sites, uint32_t site)
{
	struct opd_site_node *node = &sites->nodes.at[site];
	struct opdb_count key;
	int stack = -ENOMEM;

	if (node->key.parent && enter(sites, site))
		stack = stack_of(sites, node);
	else if (!node->key.parent && make_key(sites, site, &key))
		stack = opdb_stack_push(&sites->tally->parcel.batch.frames,
					&(struct opdb_frame){ .image = key.image });
	return stack < 0 ? 0 : opdb_site(sites->nodes.at[node->root].id, (uint32_t)stack);
}
