// SPDX-License-Identifier: MIT
/* What each other wait that can dominate a server means, and what to do about it. */
#include "pgstall/report/verdict/rules.h"

/* The first entry that has a wait takes it. The names are those of PostgreSQL 13 to 19. */
#define MEANING(id_, waits_, title_, next_step_)                                                   \
	{                                                                                          \
		.id = (id_), .waits = (waits_), .title = (title_), .next_step = (next_step_)       \
	}

/* clang-format off */
const struct rule meaning_rules[] = {
	/* Transactions */
	MEANING("transaction_status", "XactSLRU|XactBuffer|XactGroupUpdate|XactTruncation",
		"Backends queue for the cache of commit status, pg_xact",
		"Commit less often, and vacuum recently written tables so that readers need not "
		"look it up. From 17, raise transaction_buffers."),
	MEANING("transaction_ids", "XidGen",
		"Backends queue for new transaction ids",
		"Write in fewer, larger transactions. Each savepoint and EXCEPTION block that "
		"writes takes an id too."),
	MEANING("snapshots", "ProcArray|ProcArrayGroupUpdate",
		"Commits and snapshots queue for the ProcArray",
		"Commit less often, and keep connections open. --by query shows who holds it."),
	MEANING("old_snapshots", "OldSnapshotTimeMap",
		"Backends queue to note the age of their snapshots",
		"Set old_snapshot_threshold = -1, and restart."),
	MEANING("commit_timestamps", "CommitTs*",
		"Commits queue to record their timestamps",
		"Turn off track_commit_timestamp unless replication needs it. From 17, raise "
		"commit_timestamp_buffers."),
	MEANING("two_phase", "TwoPhaseState|IO:TwophaseFile*",
		"Backends queue to prepare and finish two-phase transactions",
		"Prepare only transactions that span servers, and finish them promptly: one that "
		"outlasts a checkpoint gets a file."),
	MEANING("serializable",
		"Serializable*|PredicateLockManager|PerXactPredicateList|SerialSLRU|SerialBuffer|"
		"SerialControl",
		"Serializable transactions queue to track their conflicts",
		"Run fewer at once, keep them short, and declare readers READ ONLY. Use REPEATABLE "
		"READ where that is enough."),
	MEANING("safe_snapshot", "IPC:SafeSnapshot",
		"DEFERRABLE readers wait for serializable writers to end",
		"End long serializable transactions: pg_safe_snapshot_blocking_pids() names them."),
	MEANING("slru_io", "IO:SLRU*",
		"Transaction state is read from or written to the disk",
		"pg_stat_slru tells which cache misses. End long transactions, vacuum, and from 17 "
		"raise that cache's buffers."),
	MEANING("notify_queue", "Notify*",
		"Listeners and notifiers queue for the NOTIFY queue",
		"Use fewer listening connections, since each can be woken to read the queue, and "
		"send fewer notifications. From 17, raise notify_buffers."),

	/* Catalogs and statistics */
	MEANING("invalidations", "SInvalRead|SInvalWrite|shmInvalBuffer",
		"Backends queue to tell one another of catalog changes",
		"Run less DDL, which includes temporary tables and TRUNCATE, or use fewer "
		"connections: each must read every change."),
	MEANING("object_ids", "OidGen",
		"Backends queue for new OIDs",
		"Each TOASTed value, large object and temporary table takes one. Make fewer, and "
		"check for a TOAST table that has used up most OIDs."),
	MEANING("catalog_files", "RelCacheInit|RelationMapping|IO:RelationMap*",
		"Backends wait for the files that locate the catalogs",
		"New connections read them, and rewriting a catalog replaces them. Keep connections "
		"open, and check the data directory's disk."),
	MEANING("fast_path_locks", "LockFastPath|Fast Path Strong Relation Lock Data",
		"Backends queue for one another's fast-path locks",
		"Each strong table lock, and each read of pg_locks, visits every backend. Run less "
		"DDL, and poll pg_locks less often."),
	MEANING("statistics", "PgStats*",
		"Backends queue to update the cumulative statistics",
		"Keep connections open, create and drop fewer tables, and read the pg_stat views "
		"less often."),
	MEANING("statement_table", "pg_stat_statements",
		"Backends queue for the table of pg_stat_statements",
		"New statements and resets wait for its readers. Query the view less often, or "
		"without texts, as pg_stat_statements(false)."),

	/* Buffers and files */
	MEANING("buffer_table", "BufferMapping|Shared Buffer Lookup Table|Buffer Strategy Status",
		"Backends queue to find or replace pages in shared buffers",
		"Cause unknown: few reads were seen. DROP, TRUNCATE and growing tables change the "
		"pool too; --by query shows who holds it."),
	MEANING("buffer_pin", "BufferPin|Buffer:BufferCleanup",
		"A vacuum or WAL replay waits for others to let go of a page",
		"Look for an open cursor or a long query on that table, and end it."),
	MEANING("data_writes", "IO:DataFileWrite|IO:DataFileFlush",
		"Backends write out dirty pages themselves",
		"Bulk loads and vacuums always do. For other work, raise shared_buffers or "
		"bgwriter_lru_maxpages, or use quicker storage."),
	MEANING("file_growth", "IO:DataFileExtend|IO:DataFileTruncate",
		"Backends wait for the file system to resize tables",
		"Check the disk's write throughput, and that the file system is not nearly full."),
	MEANING("data_syncs", "IO:DataFileSync|IO:DataFileImmediateSync",
		"Backends flush data files themselves",
		"Index builds and table rewrites do, and so does any write while the checkpointer's "
		"queue is full. Check the disk's fsync time."),
	MEANING("sync_requests", "CheckpointerComm|Timeout:RegisterSyncRequest",
		"Backends queue to hand written files to the checkpointer",
		"Backends write or drop files faster than it takes note. Raise shared_buffers, and "
		"drop or truncate fewer tables at once."),
	MEANING("temporary_files", "IO:BufFile*",
		"Sorts and hashes spill to temporary files",
		"Raise work_mem for those statements, or move temp_tablespaces to a quicker disk. "
		"log_temp_files names them."),
	MEANING("copy_files", "IO:CopyFromRead|IO:CopyToWrite",
		"COPY waits for its file or program",
		"Speed up the file's disk, or the program at the other end."),
	MEANING("database_copy", "IO:CopyFile*|IO:VersionFile*|TablespaceCreate",
		"A database is being created or moved",
		"Do that when the disk is quiet, or from a smaller template."),
	MEANING("synchronized_scans", "SyncScan",
		"Sequential scans of large tables queue to share their position",
		"Scan less, by adding an index, or turn off synchronize_seqscans."),
	MEANING("shared_memory", "IO:DSM*|DynamicSharedMemoryControl|BackgroundWorker|IPC:BgWorker*",
		"Backends wait to start workers and to give them memory",
		"Short queries gain nothing from parallel plans: raise parallel_setup_cost. From 14, "
		"min_dynamic_shared_memory sets memory aside."),

	/* The WAL and checkpoints */
	MEANING("wal_positions", "XLOG Ctl",
		"Backends spin for info_lck, which guards the WAL's positions",
		"Each commit takes it several times. Commit less often, from fewer connections. "
		"PostgreSQL 17 and later take it less."),
	MEANING("wal_segments", "IO:WALInit*|IO:WALCopy*",
		"Backends wait for new WAL files to be made",
		"Raise min_wal_size and max_wal_size, so that old files are reused. On a "
		"copy-on-write file system, turn off wal_init_zero."),
	MEANING("control_file", "ControlFile|IO:ControlFile*",
		"Backends wait for the control file",
		"It is locked for each new WAL file, and flushed often on a standby. Check the data "
		"directory's fsync time."),
	MEANING("commit_delay", "Timeout:CommitDelay",
		"Commits pause for commit_delay",
		"Lower it to half of the time of a WAL flush or less."),
	MEANING("checkpoint_wait", "IPC:CheckpointDone|IPC:CheckpointStart|Checkpoint",
		"A session waits for a checkpoint that it asked for",
		"CHECKPOINT, backups and DROP DATABASE do that. It holds up nobody else, unless the "
		"disk is busy."),

	/* Replication, recovery and backups */
	MEANING("standby_queue", "SyncRep",
		"Commits queue to join the wait for a synchronous standby",
		"Commit less often, from fewer connections."),
	MEANING("standby_catch_up", "IPC:WaitForWal*|WaitLSN|Client:WaitForStandbyConfirmation",
		"Sessions wait for a standby to catch up",
		"pg_stat_replication's lags tell a slow network from the standby's slow disk or "
		"replay."),
	MEANING("recovery_held", "IPC:RecoveryConflict*|IPC:RecoveryPause|IPC:Promote|"
		"Timeout:RecoveryApplyDelay",
		"WAL replay is held up",
		"Look for a pause, recovery_min_apply_delay, or a query that conflicts with replay: "
		"max_standby_streaming_delay bounds that."),
	MEANING("replication_slots", "ReplicationSlot*|IO:ReplicationSlot*|IPC:ReplicationSlotDrop",
		"Backends wait for replication slots",
		"Drop unused slots, and have consumers confirm their position less often. A slot "
		"cannot be dropped while its consumer runs."),
	MEANING("logical_decoding", "IO:Reorder*|IO:Snapbuild*|IO:LogicalRewrite*|IO:WALRead",
		"Logical decoding or a WAL reader waits for the disk",
		"Raise logical_decoding_work_mem, keep transactions small, and keep consumers from "
		"falling behind."),
	MEANING("logical_apply", "IPC:Logical*|LogicalRep*|ReplicationOrigin*|"
		"IPC:ReplicationOriginDrop|Lock:applytransaction",
		"Logical replication workers wait for one another",
		"pg_stat_subscription shows which is behind. Large transactions and first copies of "
		"tables hold up the rest."),
	MEANING("archiving", "IPC:BackupWaitWalArchive|IPC:ArchiveCommand|IPC:RestoreCommand",
		"A backup or recovery waits for the WAL archive",
		"Check pg_stat_archiver and the server's log for a command that fails or is slow."),
	MEANING("base_backup", "IO:BaseBackup*|Timeout:BaseBackupThrottle|IPC:WalSummaryReady",
		"A base backup is under way",
		"If it slows other work, limit it with --max-rate, or take it from a standby."),

	/* Other processes */
	MEANING("parallel_query", "IPC:ExecuteGather|IPC:Parallel*|IPC:Hash*|IPC:MessageQueue*|"
		"IPC:BtreePage|Parallel*|SharedTupleStore|SharedTidBitmap|PerSession*",
		"The processes of parallel queries wait for one another",
		"Some of that is normal. If the queries are slow, EXPLAIN (ANALYZE, VERBOSE) shows "
		"whether the leader or one worker has most of the work."),
	MEANING("remote_servers", "IPC:AppendReady|Extension:PostgresFdw*|Extension:Dblink*|"
		"Client:LibPQWalReceiver*",
		"Queries wait for another server",
		"Look at that server and at the network. For postgres_fdw, raise fetch_size and "
		"batch_size."),
	MEANING("extension_wait", "Extension*",
		"Backends wait inside an extension",
		"Cause unknown. Before 17, postgres_fdw and dblink wait so for another server; "
		"--by query shows the statements."),
	MEANING("slow_clients", "Client:ClientWrite",
		"Clients read their results slowly",
		"Return fewer rows, or look at the network and at what the client does between "
		"reads."),
	MEANING("handshakes", "Client:SSLOpenServer|Client:GSSOpenServer",
		"New connections wait in their encryption handshake",
		"Keep connections open with a pool, and look for clients that connect and then stall."),
	MEANING("signal_barrier", "IPC:ProcSignalBarrier|IPC:BackendTermination",
		"A command waits for other backends to answer",
		"DROP DATABASE and DROP TABLESPACE need every backend. The server's log names the "
		"one that is stuck."),
	MEANING("vacuum_pauses", "Timeout:VacuumDelay|Timeout:VacuumTruncate",
		"A vacuum pauses",
		"That spares other work. To hurry it, raise vacuum_cost_limit; it also pauses while "
		"it cannot lock a table to shorten it."),
	MEANING("sleeps", "Timeout:PgSleep",
		"Sessions sleep in pg_sleep()",
		"That is harmless, unless they hold locks or pooled connections meanwhile."),
	MEANING("no_wait_event", WAIT_EVENT_NONE,
		"Backends sleep outside any wait event",
		"Cause unknown. Look for swapping, a slow file system or log, authentication, or a "
		"stopped process: ps -o pid,stat,wchan shows where."),

	/* Heavyweight locks that no poll found a root for */
	MEANING("transaction_locks", "Lock:transactionid",
		"Transactions wait for one another's rows or unique keys",
		"Change the same rows from fewer sessions, and commit soon after. pgstall blockers "
		"shows the queues."),
	MEANING("object_locks", "Lock:object|Lock:frozenid",
		"Sessions queue for a lock on a database, role, schema or the like",
		"Cause unknown. DDL takes these, and so does NOTIFY at commit; pgstall blockers names "
		"the object."),
	MEANING("page_locks", "Lock:page",
		"A vacuum waits while a GIN index's pending list is emptied",
		"Lower gin_pending_list_limit, or turn off the index's fastupdate."),
	{ 0 },
};
/* clang-format on */
