"""Every size that Blizzard bounds."""

KIB = 1024
MIB = 1024 * KIB

MESSAGE_BYTES_MAX = 16 * MIB
QUEUE_NAME_LENGTH_MAX = 200
TOLERATE_MAX = 15
SECONDS_MAX = 10 * 365 * 24 * 3600
# Some time in the year 5138. A time in milliseconds is beyond it, and so is caught.
TIME_MAX = 10**11

BATCH_MESSAGES_MAX = 1024
# A reader of one message may fetch its whole batch, so batches stop growing here.
BATCH_BYTES_TARGET = 512 * KIB
BATCH_BYTES_MAX = MESSAGE_BYTES_MAX + 2 * MIB
# Above the batch limit, because ZeroMQ drops the connection at this size and explains nothing.
FRAME_BYTES_MAX = 2 * BATCH_BYTES_MAX

# What may travel inside one commit, and so pass through the master.
INLINE_BYTES_MAX = 16 * KIB
INLINE_MESSAGES_MAX = 128
FETCH_BATCHES_MAX = 1024

RESERVATION_IDS_MAX = 4096
RESERVATIONS_OPEN_MAX = 64
COMMITS_IN_FLIGHT_MAX = 256
COMMIT_BATCHES_MAX = 256

LEASE_MESSAGES_MAX = 10_000
LEASE_SPANS_MAX = 512
LEASE_BYTES_MAX = 32 * MIB
LEASE_QUEUES_MAX = 64
LEASE_SLOTS_MAX = 10_000
SETTLEMENTS_MAX = 10_000

INVENTORY_BATCHES_MAX = 4096
PAGE_QUEUES_MAX = 500

BACKUPS_MAX = 4
BACKUP_SILENCE_SECONDS_MAX = 30.0
BACKUP_KEYS_MAX = 128

WINDOW_MAX = 10_000
METADATA_BYTES_MAX = 128 * KIB
RECEIPTS_MAX = 100
LABEL_LENGTH_MAX = 256
ERROR_LENGTH_MAX = 1000
LONG_ERROR_LENGTH_MAX = 8000
"""From version 2, so that a traceback fits."""
HEADERS_MAX = 128
HEADER_BYTES_MAX = MIB
THEN_MESSAGES_MAX = 10_000
THEN_BYTES_MAX = 64 * MIB
# The master spends a row on each message that has options of its own.
BATCH_OPTIONS_MAX = 512

# What one client may have on one server. Where there are keys, all who share one are one client;
# otherwise each connection is.
CLIENT_CONNECTIONS_MAX = 4096
# A client that is killed leaves its session behind for five minutes.
CLIENT_SESSIONS_MAX = 16_384
CLIENT_LEASE_SLOTS_MAX = 65_536
CLIENT_WAITING_COMMIT_BYTES_MAX = 16 * MIB
CLIENT_PENDING_STORE_BYTES_MAX = 128 * MIB
CLIENT_DEFERRED_BYTES_MAX = 64 * MIB
CLIENT_UNREAD_BYTES_MAX = 512 * MIB
# So that one faulty process does not use up what its key allows.
CONNECTION_SESSIONS_MAX = 64
CONNECTION_UNREAD_BYTES_MAX = 128 * MIB

PRIORITY_MAX = 100
SCHEDULES_MAX = 100_000
SCHEDULE_BODY_BYTES_MAX = INLINE_BYTES_MAX
SCHEDULE_CATCH_UP_MAX = 100
SCHEDULE_SECONDS_MIN = 0.1

SUBSCRIPTIONS_MAX = 500
FILTER_BYTES_MAX = 512 * KIB
"""Of all of one topic's policies, which every publisher fetches."""
MARK_LENGTH_MAX = 16
# A publish costs the master a row for each run in each queue, so clients cut batches to this many.
PUBLISH_ROWS_TARGET = 512
THEN_ROWS_MAX = 20_000
REPLAY_STEP_MESSAGES_MAX = 1024

# A larger result is stored on the nodes, and so are all of an ack's if the small ones are too many.
SMALL_RESULT_BYTES_MAX = KIB
COMMIT_RESULT_BYTES_MAX = MIB
ACK_RESULT_BYTES_MAX = 64 * MIB
IDS_MAX = 10_000
"""In one wait, or in one message's `after`."""
# What each id of an `after` counts for. It bounds how many a batch has.
AFTER_ID_BYTES = 32
COMMIT_AFTER_IDS_MAX = BATCH_BYTES_TARGET // AFTER_ID_BYTES
CLIENT_AWAITED_IDS_MAX = 1_000_000
PROGRESS_LENGTH_MAX = 1000
REDRIVE_IDS_MAX = 200

# A worker has five descriptors open for each, and a process often may have only 1024.
WORKER_PROCESSES_MAX = 192
WORKER_CONCURRENCY_MAX = 4096
