/* Choosing and grouping samples by whose they are: cgroup, container, pod or systemd unit. */
#ifndef LIBPP_GROUPS_H
#define LIBPP_GROUPS_H

#include "libpp/selection.h"

/* The argument of --group-by. */
int pp_options_group_by(struct pp_options *options, const char *list, struct op_error *err);
const char *pp_group_key_name(enum pp_group_key key);
bool pp_groups_by(const struct pp_options *options, enum pp_group_key key);
/* Whether one of the keys comes from the cgroup. */
bool pp_groups_by_owner(const struct pp_options *options);

/* Whether the spec has one of the tags cgroup:, container:, pod: and unit:. */
bool pp_spec_has_owners(const struct pp_spec *spec);
/* Whether those allow the cgroup at @path, which is "" if it is not known. */
bool pp_spec_allows_cgroup(const struct pp_spec *spec, const char *path);

/* Fills in the selection's groups, if the options ask for any. */
int pp_groups_name(struct pp_selection *selection, struct op_error *err);

/* Fails, saying what the sessions have, if one of those tags matches nothing. */
int pp_groups_check(const struct pp_selection *selection, struct op_error *err);

#endif
