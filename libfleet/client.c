#include "libfleet/client.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <limits.h>
#include <strings.h>
#include <zlib.h>

#include <opscope/text.h>

#include "libfleet/credentials.h"
#include "libfleet/wire.h"

#define LIBRARY "libcurl.so.4"
#define CONNECT_SECONDS 10L
#define SILENT_SECONDS 300L
#define MAX_URL 1024
#define MAX_QUOTED 400
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* ClickHouse's own error codes. Its HTTP statuses vary from release to release. */
enum {
	UNKNOWN_TABLE = 60,
	UNKNOWN_DATABASE = 81,
	READONLY = 164,
	UNKNOWN_USER = 192,
	WRONG_PASSWORD = 193,
	REQUIRED_PASSWORD = 194,
	ADDRESS_NOT_ALLOWED = 195,
	DATABASE_ACCESS_DENIED = 291,
	ACCESS_DENIED = 497,
	AUTHENTICATION_FAILED = 516,
};

struct fleet_client {
	__typeof__(curl_easy_init) *easy_init;
	__typeof__(curl_easy_cleanup) *easy_cleanup;
	__typeof__(curl_easy_setopt) *easy_setopt;
	__typeof__(curl_easy_getinfo) *easy_getinfo;
	__typeof__(curl_easy_perform) *easy_perform;
	__typeof__(curl_easy_strerror) *easy_strerror;

	CURL *curl;
	char url[MAX_URL], database[128];
	char problem[CURL_ERROR_SIZE];
	uint64_t bytes_sent;
};

#define SET(client, option, value) ((client)->easy_setopt((client)->curl, CURLOPT_##option, value))

static const char *or_variable(const char *given, const char *name)
{
	const char *value = given ?: getenv(name);

	return value && value[0] ? value : NULL;
}

static bool load(struct fleet_client *client)
{
	void *handle = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);

#define FIND(function) (client->function = dlsym(handle, "curl_" #function))
	return handle && FIND(easy_init) && FIND(easy_cleanup) && FIND(easy_setopt) &&
	       FIND(easy_getinfo) && FIND(easy_perform) && FIND(easy_strerror);
#undef FIND
}

/* A URL that is refused may hold a password, so it is not quoted. */
static int take_url(struct fleet_client *client, const char *url, struct op_error *err)
{
	if (strpbrk(url, "@?#"))
		return op_fail(err, EINVAL,
			       "the URL may hold no user, password or query; " FLEET_HOW_TO_LOG_IN);
	if (strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0)
		return op_fail(err, EINVAL,
			       "the URL must be of ClickHouse's HTTP interface, as in "
			       "http://HOST:8123 or https://HOST:8443");
	if (!op_copy_text(client->url, sizeof(client->url), url))
		return op_fail(err, EINVAL, "the URL is longer than %d bytes", MAX_URL - 1);
	return 0;
}

static int take_database(struct fleet_client *client, const char *name, struct op_error *err)
{
	if (name[strspn(name, NAME_CHARACTERS)] ||
	    !op_copy_text(client->database, sizeof(client->database), name))
		return op_fail(err, EINVAL,
			       "a database's name has up to %zu letters, digits and underscores",
			       sizeof(client->database) - 1);
	return 0;
}

static bool is_loopback(const char *url)
{
	const char *start = strstr(url, "://") + 3;
	const bool is_v6 = start[0] == '[';
	char host[MAX_URL];
	struct in6_addr v6;
	struct in_addr v4;

	op_copy_text(host, sizeof(host), start + is_v6);
	host[strcspn(host, is_v6 ? "]" : ":/")] = '\0';
	if (is_v6)
		return inet_pton(AF_INET6, host, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6);
	if (inet_aton(host, &v4))
		return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return strcasecmp(host, "localhost") == 0 || op_ends_with(host, ".localhost");
}

static size_t receive(char *bytes, size_t one, size_t size, void *arg)
{
	struct op_buf *reply = arg;

	(void)one;
	if (reply->size + size > FLEET_MAX_REPLY)
		return 0;
	op_put_bytes(reply, bytes, size);
	return reply->failed ? 0 : size;
}

/* libcurl keeps its own copies. It follows no redirection, so they go to no other server. */
static int log_in(struct fleet_client *client, const char *path, struct op_error *err)
{
	struct fleet_credentials given;
	int rc = fleet_credentials_read(&given, path, err);

	if (rc == 0 && (given.user[0] || given.password[0]) &&
	    (SET(client, USERNAME, given.user[0] ? given.user : "default") ||
	     SET(client, PASSWORD, given.password)))
		rc = op_nomem(err);
	explicit_bzero(&given, sizeof(given));
	return rc;
}

static int set_up(struct fleet_client *client, const struct fleet_address *address,
		  struct op_error *err)
{
	const char *database = or_variable(address->database, "OPSCOPE_FLEET_DATABASE");
	const char *ca_file = or_variable(address->ca_file, "OPSCOPE_FLEET_CA_FILE");

	if (take_url(client, address->url, err) < 0 ||
	    take_database(client, database ?: "opscope", err) < 0)
		return op_failure(err->code);
	if (ca_file && access(ca_file, R_OK) < 0)
		return op_fail_errno(err, "cannot read the certificates in %s", ca_file);
	if (!load(client))
		return op_fail(err, ENOSYS,
			       "cannot load " LIBRARY "; install it (package libcurl4)");
	client->curl = client->easy_init();
	if (!client->curl || SET(client, ERRORBUFFER, client->problem) ||
	    SET(client, WRITEFUNCTION, receive) ||
	    SET(client, USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION) ||
	    SET(client, CONNECTTIMEOUT, CONNECT_SECONDS) || SET(client, LOW_SPEED_LIMIT, 1L) ||
	    SET(client, LOW_SPEED_TIME, SILENT_SECONDS) || SET(client, TCP_KEEPALIVE, 1L) ||
	    (is_loopback(client->url) && SET(client, PROXY, "")) ||
	    (ca_file && SET(client, CAINFO, ca_file)))
		return op_fail(err, ENOSYS, "cannot set up " LIBRARY);
	/*
	 * The authorities in the file are then the only ones.
	 * Not every TLS library has a folder.
	 */
	if (ca_file)
		SET(client, CAPATH, NULL);
	return log_in(client, or_variable(address->credentials, "OPSCOPE_FLEET_CREDENTIALS"), err);
}

int fleet_client_open(struct fleet_client **client, const struct fleet_address *address,
		      struct op_error *err)
{
	struct fleet_client *made = calloc(1, sizeof(*made));
	const int rc = made ? set_up(made, address, err) : op_nomem(err);

	if (rc < 0)
		fleet_client_free(made);
	else
		*client = made;
	return rc;
}

void fleet_client_free(struct fleet_client *client)
{
	if (client && client->curl)
		client->easy_cleanup(client->curl);
	free(client);
}

uint64_t fleet_bytes_sent(const struct fleet_client *client)
{
	return client->bytes_sent;
}

static int fail_to_reach(const struct fleet_client *client, CURLcode code, struct op_error *err)
{
	const char *problem = client->problem[0] ? client->problem : client->easy_strerror(code);

	switch (code) {
	case CURLE_URL_MALFORMAT:
		return op_fail(err, EPROTO, "the URL is malformed; write it as http://HOST:8123");
	case CURLE_PEER_FAILED_VERIFICATION:
	case CURLE_SSL_CACERT_BADFILE:
		return op_fail(err, EPROTO,
			       "cannot trust %s: %s; name its authority's certificate with "
			       "--ca-file",
			       client->url, problem);
	case CURLE_WRITE_ERROR:
		return op_fail(err, EPROTO,
			       "the answer of %s is over 1 GiB, or too large for memory; ask for "
			       "less",
			       client->url);
	default:
		return op_fail(err, EAGAIN,
			       "cannot reach %s: %s; check that ClickHouse serves HTTP there",
			       client->url, problem);
	}
}

/* Only ClickHouse's own words are quoted: the page of a proxy might echo our headers. */
static int fail_as_told(const struct fleet_client *client, long status, const struct op_buf *reply,
			struct op_error *err)
{
	const int kind = status >= 500 || status == 408 || status == 429 ? EAGAIN : EPROTO;
	char text[MAX_QUOTED] = "";

	if (reply->size)
		memcpy(text, reply->bytes, OP_MIN(reply->size, sizeof(text) - 1));
	text[strcspn(text, "\r\n")] = '\0';

	const long code = op_starts_with(text, "Code: ") ? strtol(text + 6, NULL, 10) : 0;

	if (code == READONLY || code == ACCESS_DENIED || code == DATABASE_ACCESS_DENIED ||
	    code == ADDRESS_NOT_ALLOWED)
		return op_fail(err, EACCES, "%s does not allow this user to do that: %s",
			       client->url, text);
	if (code == UNKNOWN_USER || code == WRONG_PASSWORD || code == REQUIRED_PASSWORD ||
	    code == AUTHENTICATION_FAILED || status == 401 || status == 403)
		return op_fail(err, EACCES, "%s refused the user or password; " FLEET_HOW_TO_LOG_IN,
			       client->url);
	if (code == UNKNOWN_TABLE || code == UNKNOWN_DATABASE)
		return op_fail(err, ENOENT,
			       "%s has no profiles in database %s; send some with oppush",
			       client->url, client->database);
	if (code)
		return op_fail(err, kind, "%s answered: %s", client->url, text);
	return op_fail(err, kind,
		       "%s answered with HTTP status %ld; check that ClickHouse serves HTTP there",
		       client->url, status);
}

static int compress_body(struct op_buf *packed, const struct op_buf *body)
{
	const int gzip_window = MAX_WBITS + 16, memory_level = 8;
	z_stream stream = { .next_in = body->bytes, .avail_in = (uInt)body->size };

	if (body->failed || body->size > INT_MAX ||
	    deflateInit2(&stream, 3, Z_DEFLATED, gzip_window, memory_level, Z_DEFAULT_STRATEGY))
		return -ENOMEM;
	stream.avail_out = (uInt)deflateBound(&stream, body->size);
	stream.next_out = op_buf_extend(packed, stream.avail_out);

	const bool done = stream.next_out && deflate(&stream, Z_FINISH) == Z_STREAM_END;

	packed->size = stream.total_out;
	deflateEnd(&stream);
	return done ? 0 : -ENOMEM;
}

/* The server is to hold its answer back until it is whole, or a late error would pass for rows. */
static int post(struct fleet_client *client, bool in_database, const struct op_buf *body,
		struct op_buf *reply, struct op_error *err)
{
	struct curl_slist expect = { "Expect:", NULL };
	struct curl_slist type = { "Content-Type: application/octet-stream", &expect };
	struct curl_slist headers = { "Content-Encoding: gzip", &type };
	OP_AUTO(op_buf_free) struct op_buf packed = { 0 };
	OP_AUTO(op_buf_free) struct op_buf unwanted = { 0 };
	char url[2 * MAX_URL];
	long status = 0;

	reply = reply ?: &unwanted;
	op_buf_clear(reply);
	snprintf(url, sizeof(url), "%s?wait_end_of_query=1%s%s", client->url,
		 in_database ? "&database=" : "", in_database ? client->database : "");
	if (compress_body(&packed, body) < 0 || SET(client, URL, url) ||
	    SET(client, HTTPHEADER, &headers) || SET(client, WRITEDATA, reply) ||
	    SET(client, POSTFIELDSIZE_LARGE, (curl_off_t)packed.size) ||
	    SET(client, POSTFIELDS, packed.bytes))
		return op_nomem(err);

	const CURLcode code = client->easy_perform(client->curl);

	if (code != CURLE_OK)
		return fail_to_reach(client, code, err);
	client->bytes_sent += packed.size;
	client->easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
	return status == 200 ? 0 : fail_as_told(client, status, reply, err);
}

int fleet_query(struct fleet_client *client, const struct op_buf *sql, struct op_buf *reply,
		struct op_error *err)
{
	return post(client, true, sql, reply, err);
}

int fleet_insert(struct fleet_client *client, const char *into, const struct op_buf *rows,
		 struct op_error *err)
{
	OP_AUTO(op_buf_free) struct op_buf body = { .failed = rows->failed };

	fleet_sql(&body, "INSERT INTO %s FORMAT RowBinary\n", into);
	op_put_bytes(&body, rows->bytes, rows->size);
	return post(client, true, &body, NULL, err);
}

int fleet_create_database(struct fleet_client *client, struct op_error *err)
{
	OP_AUTO(op_buf_free) struct op_buf sql = { 0 };

	fleet_sql(&sql, "CREATE DATABASE IF NOT EXISTS `%s`", client->database);
	return post(client, false, &sql, NULL, err);
}
