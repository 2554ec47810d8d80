/*
 * Who we are to the server. A credentials file has lines "user = NAME" and "password = SECRET",
 * and comments that begin with #. Without a file, OPSCOPE_FLEET_USER and OPSCOPE_FLEET_PASSWORD
 * are used. No message quotes any part of either.
 */
#ifndef LIBFLEET_CREDENTIALS_H
#define LIBFLEET_CREDENTIALS_H

#include <opscope/error.h>

#define FLEET_HOW_TO_LOG_IN                                                                   \
	"put 'user = NAME' and 'password = SECRET' in the file that --credentials names, or " \
	"set OPSCOPE_FLEET_USER and OPSCOPE_FLEET_PASSWORD"

struct fleet_credentials {
	char user[256], password[1024];
};

/* @path may be NULL. Both members stay empty if nothing is given. */
int fleet_credentials_read(struct fleet_credentials *credentials, const char *path,
			   struct op_error *err);

/* Fails if an argument seems to hold a password. Call it before any message can quote one. */
int fleet_refuse_secrets(const char *const *argv, struct op_error *err);

#endif
