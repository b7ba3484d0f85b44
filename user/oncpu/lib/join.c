// SPDX-License-Identifier: MIT
/* Finds a provider, joins its table, and notices when to do so again. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "kmod/ranges.h"
#include "oncpu/lib/handle.h"

#define RETRY_MS 250
#define ANSWER_MS 100 /* for requests that stand even if we do not hear back */
#define STATE_ANSWER_MS 5000
#define HANG_MS 1000 /* a server that has not answered by then is said to hang */

/* Never written, so it costs no memory. */
static struct oncpu_table empty_table;

static uint64_t deadline_in(int milliseconds)
{
	return clock_ns(CLOCK_MONOTONIC) + MAX(milliseconds, 0) * NS_PER_MS;
}

int oncpu_token_create(struct oncpu_token *token)
{
	int saved = errno;
	int error = getrandom(token, sizeof(*token), 0) < 0 ? -errno : 0;

	errno = saved;
	return error;
}

struct oncpu *oncpu_open(const struct oncpu_token *token)
{
	struct oncpu *oncpu = malloc(sizeof(*oncpu));
	void *page = mmap(NULL, sizeof(struct identity), PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (oncpu && page != MAP_FAILED &&
	    !madvise(page, sizeof(struct identity), MADV_WIPEONFORK)) {
		*oncpu = (struct oncpu){
			.identity = page, .table = &empty_table, .fd = -1, .token = *token
		};
		return oncpu;
	}
	if (page != MAP_FAILED)
		munmap(page, sizeof(struct identity));
	free(oncpu);
	return NULL;
}

/* Lets go of the provider without telling it, as a forked child must. */
static void detach(struct oncpu *oncpu)
{
	if (oncpu->wanted)
		munmap(oncpu->wanted, oncpu->wanted_size);
	if (oncpu->table != &empty_table)
		munmap((void *)oncpu->table,
		       oncpu->holds ? sizeof(struct oncpu_mapping) : sizeof(*oncpu->table));
	if (oncpu->bells)
		munmap((void *)oncpu->bells, sizeof(*oncpu->bells));
	if (oncpu->fd >= 0)
		close(oncpu->fd);
	oncpu->table = &empty_table;
	oncpu->holds = NULL;
	oncpu->wanted = NULL;
	oncpu->bells = NULL;
	oncpu->fd = -1;
	oncpu->self = 0;
	oncpu->provider = ONCPU_PROVIDER_NONE;
}

static struct request request_for(const struct oncpu *oncpu, enum request_kind kind)
{
	return (struct request){ .kind = kind, .pid = oncpu->identity->tid, .token = oncpu->token };
}

static void leave(struct oncpu *oncpu, uint64_t deadline)
{
	struct request request = request_for(oncpu, REQUEST_LEAVE);

	/* Closing the device would not do, since a child may have it open too. */
	if (oncpu->provider == ONCPU_PROVIDER_MODULE)
		ioctl(oncpu->fd, ONCPU_IOC_LEAVE, 0);
	else if (oncpu->identity->asked_server)
		oncpu_request_call(&request, NULL, 0, deadline);
	oncpu->identity->asked_server = false;
	detach(oncpu);
}

/* A forked child has its parent's mappings and descriptor, but is not in the table. */
static void identify(struct oncpu *oncpu)
{
	if (!oncpu->identity->tid) {
		detach(oncpu);
		oncpu->identity->tid = gettid();
	}
}

void oncpu_close(struct oncpu *oncpu)
{
	int saved = errno;

	if (!oncpu)
		return;
	identify(oncpu);
	leave(oncpu, deadline_in(ANSWER_MS));
	munmap(oncpu->identity, sizeof(*oncpu->identity));
	free(oncpu->ranges);
	free(oncpu);
	errno = saved;
}

static int ranges_send(const struct oncpu *oncpu, const struct oncpu_range *ranges, size_t count,
		       uint64_t deadline)
{
	struct oncpu_ranges_args args = { .ranges = (uintptr_t)ranges, .count = count };
	struct request request = request_for(oncpu, REQUEST_RANGES);

	if (!count || oncpu->provider == ONCPU_PROVIDER_NONE)
		return 0;
	if (oncpu->provider == ONCPU_PROVIDER_MODULE)
		return ioctl(oncpu->fd, ONCPU_IOC_RANGES, &args) ? -errno : 0;
	for (size_t sent = 0; sent < count; sent += request.range_count) {
		int error;

		request.range_count = MIN(count - sent, RANGES_PER_REQUEST);
		error = oncpu_request_call(&request, ranges + sent,
					   request.range_count * sizeof(*ranges), deadline);
		if (error && error != -EINPROGRESS)
			return error;
	}
	return 0;
}

int oncpu_add_ranges(struct oncpu *oncpu, const struct oncpu_range *ranges, size_t count)
{
	struct oncpu_range *merged;
	int saved = errno, error = -ENOMEM;
	size_t total;

	if (count > ONCPU_MAX_RANGES)
		return -ENOSPC;
	if (!oncpu_ranges_valid(ranges, count))
		return -EINVAL;
	if (!count)
		return 0;
	identify(oncpu);
	merged = calloc(oncpu->range_count + count, sizeof(*merged));
	if (!merged)
		goto out;
	total = oncpu_ranges_merge(merged, oncpu->ranges, oncpu->range_count, ranges, count);
	error = total > ONCPU_MAX_RANGES
			? -ENOSPC
			: ranges_send(oncpu, ranges, count, deadline_in(ANSWER_MS));
	if (error == -ENOSPC) {
		free(merged);
		goto out;
	}
	/* After any other failure the next join sends them again. */
	if (error)
		leave(oncpu, 0);
	free(oncpu->ranges);
	oncpu->ranges = merged;
	oncpu->range_count = total;
	error = 0;
out:
	errno = saved;
	return error;
}

/* How much of the records to send to a server that can read at most `limit` bytes of them. */
static size_t records_size(const struct hold_records *records, size_t limit)
{
	if (records->array.entries && limit >= sizeof(*records))
		return sizeof(*records);
	return records->list.count && limit >= sizeof(records->list) ? sizeof(records->list) : 0;
}

static int records_send(const struct oncpu *oncpu, uint64_t deadline)
{
	struct request request = request_for(oncpu, REQUEST_JOIN);
	const struct hold_records *records = &oncpu->records;
	bool with_array = oncpu->table->capabilities & ONCPU_CAP_ARRAY;
	int error;

	if (!oncpu->holds)
		return 0;
	if (oncpu->provider == ONCPU_PROVIDER_MODULE) {
		if (ioctl(oncpu->fd, ONCPU_IOC_HOLD_LIST, &records->list) ||
		    (with_array && ioctl(oncpu->fd, ONCPU_IOC_HOLD_ARRAY, &records->array)))
			return -errno;
		return 0;
	}
	error = oncpu_request_call(&request, records,
				   with_array ? sizeof(*records) : sizeof(records->list), deadline);
	return error == -EINPROGRESS ? 0 : error;
}

static int records_replace(struct oncpu *oncpu, struct hold_records records)
{
	int saved = errno;

	if (!oncpu_hold_records_valid(&records))
		return -EINVAL;
	identify(oncpu);
	oncpu->records = records;
	/* A join that is under way has the old records, so it starts again, as after a failure. */
	if ((oncpu->provider == ONCPU_PROVIDER_NONE && oncpu->fd >= 0) ||
	    records_send(oncpu, deadline_in(ANSWER_MS))) {
		leave(oncpu, 0);
		oncpu->identity->next_attempt = 0;
	}
	errno = saved;
	return 0;
}

int oncpu_set_hold_list(struct oncpu *oncpu, const struct oncpu_hold_list *list)
{
	struct hold_records records = { .array = oncpu->records.array };

	if (list)
		records.list = *list;
	return records_replace(oncpu, records);
}

int oncpu_set_hold_array(struct oncpu *oncpu, const struct oncpu_hold_array *array)
{
	struct hold_records records = { .list = oncpu->records.list };

	if (array)
		records.array = *array;
	return records_replace(oncpu, records);
}

static void *map_shared(int fd, size_t size, int protection)
{
	void *memory = mmap(NULL, size, protection, MAP_SHARED, fd, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

/* A provider without ONCPU_CAP_HOLDS has only the table, and may refuse to map more. */
static const struct oncpu_table *table_map(int fd, const struct oncpu_holds **holds)
{
	const struct oncpu_mapping *mapping = map_shared(fd, sizeof(*mapping), PROT_READ);

	*holds = NULL;
	if (mapping && mapping->table.capabilities & ONCPU_CAP_HOLDS) {
		*holds = &mapping->holds;
		return &mapping->table;
	}
	if (mapping)
		munmap((void *)mapping, sizeof(*mapping));
	else if (errno != EINVAL)
		return NULL;
	return map_shared(fd, sizeof(struct oncpu_table), PROT_READ);
}

static int module_join(struct oncpu *oncpu)
{
	struct oncpu_join_args args = { .version = ONCPU_ABI_VERSION, .token = oncpu->token };
	int device = open(DEVICE_PATH, O_RDONLY | O_CLOEXEC), error;
	const struct oncpu_table *table = NULL;
	const struct oncpu_holds *holds;

	if (device < 0)
		return errno == ENODEV || errno == ENXIO ? -ENOENT : -errno;
	if (!ioctl(device, ONCPU_IOC_JOIN, &args))
		table = table_map(device, &holds);
	if (!table) {
		error = -errno;
		close(device);
		return error;
	}
	leave(oncpu, 0);
	oncpu->fd = device;
	oncpu->table = table;
	oncpu->holds = holds;
	oncpu->self = args.id;
	oncpu->provider = ONCPU_PROVIDER_MODULE;
	error = records_size(&oncpu->records, SIZE_MAX) ? records_send(oncpu, 0) : 0;
	if (error)
		leave(oncpu, 0);
	return error;
}

static bool server_alive(const struct oncpu *oncpu, uint64_t now)
{
	return llabs((long long)(now - load(oncpu->bells->heartbeat))) < HEARTBEAT_EXPIRY_MS;
}

static int server_collect(struct oncpu *oncpu, uint64_t deadline)
{
	const struct oncpu_table *table;
	int shares[SHARE_COUNT];
	uint64_t id;
	int error = oncpu_reply_receive(oncpu->fd, deadline, &id, shares);

	if (error == -EINPROGRESS)
		return error;
	detach(oncpu);
	if (error)
		return error;

	table = table_map(shares[SHARE_TABLE], &oncpu->holds);
	oncpu->table = table ? table : &empty_table;
	oncpu->wanted_size =
		oncpu->table->capabilities & ONCPU_CAP_PAUSE ? sizeof(struct wanted) : ONCPU_SLOTS;
	oncpu->wanted =
		map_shared(shares[SHARE_WANTED], oncpu->wanted_size, PROT_READ | PROT_WRITE);
	oncpu->bells = map_shared(shares[SHARE_BELLS], sizeof(*oncpu->bells), PROT_READ);
	for (int share = 0; share < SHARE_COUNT; share++)
		close(shares[share]);
	oncpu->self = id;
	oncpu->provider = ONCPU_PROVIDER_BPF;
	if (!table || !oncpu->wanted || !oncpu->bells)
		error = -ENOMEM;
	else if (!server_alive(oncpu, heartbeat_now())) /* the reply may have waited for long */
		error = -ENOENT;
	if (error)
		detach(oncpu);
	return error;
}

/* The records go with the request, so they count even for a task that never collects the answer. */
static int server_ask(struct oncpu *oncpu, size_t limit)
{
	struct request request = request_for(oncpu, REQUEST_JOIN);
	size_t size = records_size(&oncpu->records, limit);
	int connection = oncpu_request_send(&request, &oncpu->records, size);

	oncpu->holds_sent = size;
	if (connection < 0)
		return connection;
	oncpu->fd = connection;
	oncpu->identity->asked_server = true;
	oncpu->identity->asked_at = heartbeat_now();
	return 0;
}

static int server_join(struct oncpu *oncpu, uint64_t deadline)
{
	int error = oncpu->fd < 0 ? server_ask(oncpu, SIZE_MAX) : 0;

	if (!error)
		error = server_collect(oncpu, deadline);
	/* A server that reads no array, or not even a list, is still worth joining. */
	while (error == -EINVAL && oncpu->holds_sent) {
		error = server_ask(oncpu, oncpu->holds_sent - 1);
		if (!error)
			error = server_collect(oncpu, deadline);
	}
	if (error == -EINPROGRESS &&
	    (int64_t)(heartbeat_now() - oncpu->identity->asked_at) >= HANG_MS)
		return -ETIMEDOUT;
	return error;
}

/* Members of the BPF provider keep trying the device too, so that all end up in one table. */
static int attempt(struct oncpu *oncpu, uint64_t deadline)
{
	int module_error = module_join(oncpu), error;

	if (oncpu->provider == ONCPU_PROVIDER_BPF)
		return 0;
	if (module_error) {
		error = server_join(oncpu, deadline);
		if (error)
			return error == -ENOENT ? module_error : error;
	}
	/* A table that is full of the other members' ranges is still worth being in. */
	error = ranges_send(oncpu, oncpu->ranges, oncpu->range_count, deadline);
	if (!error || error == -ENOSPC)
		return 0;
	leave(oncpu, 0);
	return error;
}

int oncpu_join(struct oncpu *oncpu, int timeout_ms)
{
	struct identity *identity = oncpu->identity;
	uint64_t now;
	int saved;

	if (identity->tid && oncpu->provider == ONCPU_PROVIDER_MODULE)
		return 0;
	saved = errno;
	identify(oncpu);
	now = heartbeat_now();
	if (oncpu->provider == ONCPU_PROVIDER_BPF && !server_alive(oncpu, now)) {
		detach(oncpu);
		identity->next_attempt = 0;
	}
	/* Unsigned, so this holds once it is due, and also if the clock was set back. */
	if (identity->next_attempt - now - 1 >= RETRY_MS ||
	    (oncpu->provider == ONCPU_PROVIDER_NONE && oncpu->fd >= 0 && timeout_ms > 0)) {
		identity->error = attempt(oncpu, deadline_in(timeout_ms));
		/* An answer on its way is worth a look at each tick of the clock. */
		identity->next_attempt = now + (identity->error == -EINPROGRESS ? 1 : RETRY_MS);
	}
	errno = saved;
	if (oncpu->provider != ONCPU_PROVIDER_NONE)
		return 0;
	return identity->error ? identity->error : -ENOENT;
}

bool oncpu_joined(const struct oncpu *oncpu)
{
	enum oncpu_provider provider = oncpu_provider(oncpu);

	return provider == ONCPU_PROVIDER_MODULE ||
	       (provider == ONCPU_PROVIDER_BPF && server_alive(oncpu, heartbeat_now()));
}

enum oncpu_provider oncpu_provider(const struct oncpu *oncpu)
{
	return oncpu->identity->tid ? oncpu->provider : ONCPU_PROVIDER_NONE;
}

uint64_t oncpu_self(const struct oncpu *oncpu)
{
	return oncpu->identity->tid ? oncpu->self : 0;
}

uint32_t oncpu_capabilities(const struct oncpu *oncpu)
{
	return oncpu->identity->tid ? oncpu->table->capabilities : 0;
}

static int pid_state(pid_t pid, int timeout_ms)
{
	struct request request = { .kind = REQUEST_STATE, .pid = pid };
	struct oncpu_state_args args = { .pid = pid };
	int saved = errno, device = open(DEVICE_PATH, O_RDONLY | O_CLOEXEC), result;

	if (device >= 0) {
		result = ioctl(device, ONCPU_IOC_STATE, &args) ? -errno : (int)args.state;
		close(device);
	} else {
		bool denied = errno == EACCES;

		result = oncpu_request_call(&request, NULL, 0, deadline_in(timeout_ms));
		if (result == -ENOENT && denied)
			result = -EACCES;
	}
	errno = saved;
	return result == -EINPROGRESS ? -ETIMEDOUT : result;
}

int oncpu_pid_state(pid_t pid)
{
	return pid_state(pid, STATE_ANSWER_MS);
}

int oncpu_ping(int timeout_ms)
{
	int result = pid_state(gettid(), timeout_ms);

	return MIN(result, 0);
}
