//! The examples under each `--help`.

pub(super) const ALL: &str = "A table is named POND.TABLE. A pond is a schema, and a run is one transaction on a pond.

Examples:
  millpond import shop.line lines.csv --pk id
  millpond execute 'CREATE MATERIALIZED VIEW marts.daily AS SELECT day, sum(units) AS units FROM shop.line GROUP BY day'
  millpond refresh
  millpond run models/ --every 1m
  millpond query 'FROM marts.daily ORDER BY day'

`millpond COMMAND --help` shows a command's options.";

pub(super) const IMPORT: &str = "Examples:
  millpond import shop.line lines.csv --pk id
  millpond import shop.line 'drop/*.csv.gz' --mode append --null-text NA --date-format '%d/%m/%Y'
  millpond import shop.line drop/ --mode append --new-files-only
  millpond import shop.line monday.csv --mode merge --within \"day = '2024-03-04'\"
  millpond import crm.user events.jsonl --mode upsert --pk id --latest-by lsn --delete-when \"op = 'd'\"";

#[cfg(feature = "postgres")]
pub(super) const REPLICATE: &str =
    "The server needs wal_level = logical. It retains WAL for the replica until you use --drop-slot.

Examples:
  millpond replicate shop postgres://app@db/shop --table public.orders public.customers
  millpond replicate shop postgres://app@db/shop --once
  millpond replicate shop postgres://app@db/shop --table archive.orders=old_orders
  millpond replicate shop postgres://app@db/shop --drop-slot";

pub(super) const RUN: &str = "A folder of SQL models holds a pond.toml, and one NAME.sql file with the query of each table.

Examples:
  millpond run models/
  millpond run models/ --every 1m
  millpond run plan.json";

pub(super) const VIEW: &str = "Examples:
  millpond view marts.daily 'SELECT day, sum(units) AS units FROM shop.line GROUP BY day' --strict";

pub(super) const EXPLAIN: &str = "Examples:
  millpond explain marts 'SELECT day, max(units) FROM shop.line GROUP BY day'
  millpond explain marts daily --analyze";

pub(super) const QUERY: &str = "Examples:
  millpond query 'SELECT * FROM shop.line WHERE units > $1' --param 2
  millpond query 'FROM shop.line' --as-of shop=1
  millpond query 'FROM shop.line' --output lines.csv
  millpond query 'FROM shop.line' --format jsonl";

pub(super) const EXECUTE: &str = "Examples:
  millpond execute 'DELETE FROM shop.line WHERE id = $1' --param 7
  millpond execute 'UPDATE shop.line SET units = units + 1 WHERE id = 1 RETURNING units'
  millpond execute 'CREATE MATERIALIZED VIEW marts.units AS SELECT sum(units) AS units FROM shop.line'";

pub(super) const REFRESH: &str = "Examples:
  millpond refresh
  millpond refresh marts.units";

pub(super) const CHANGES: &str = "Examples:
  millpond --json changes shop.line --follow";

pub(super) const RESTORE: &str = "Examples:
  millpond history shop
  millpond restore shop 1";

pub(super) const CHECKPOINT: &str = "Examples:
  millpond checkpoint
  millpond checkpoint --expire-older-than 30d --delete-older-than 2d";

pub(super) const CHECK: &str = "Examples:
  millpond check
  millpond check marts --recompute";

pub(super) const BACKUP: &str = "Examples:
  millpond backup /mnt/backups/lake
  millpond --root /mnt/backups/lake check";

#[cfg(feature = "serve")]
pub(super) const SERVE: &str =
    "The user is millpond. The password is that in MILLPOND_PASSWORD, or else one is generated and printed.

Examples:
  millpond serve
  millpond serve models --lag 10s
  millpond serve --listen 0.0.0.0:5433 --tls-cert server.crt --tls-key server.key";

pub(super) const COMPLETIONS: &str = "Examples:
  millpond completions bash > ~/.local/share/bash-completion/completions/millpond
  millpond completions fish > ~/.config/fish/completions/millpond.fish";
