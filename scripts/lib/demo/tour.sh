# shellcheck shell=bash
# Trips each budget in turn with psql. The caller provides `as_user` and `as_admin`.

# check_output EXPECTED OUTPUT
# Prints the start of psql's output, and stops the demo unless the output contains EXPECTED.
check_output() {
  # After a FATAL error psql describes the closed connection, and after any error in a transaction
  # each later statement repeats that it is aborted.
  sed -E '/^(LOCATION:|LINE 1:|\s+\^$|\s+(This probably|before or)|server closed|connection to|$)/d
    /25P02/d' <<<"$2" | cut -c 1-280 | sed -n 1,12p
  [[ $2 == *"$1"* ]] || die "expected to see $1"
}

# show TITLE EXPECTED USER COMMAND...
# Runs the commands on one connection.
show() {
  local title=$1 expected=$2 user=$3 command arguments=()
  shift 3
  printf '\n# %s\n' "$title"
  for command in "$@"; do
    printf '%s=> %s\n' "$user" "$command"
    arguments+=(--command "$command")
  done
  check_output "$expected" "$(as_user "$user" "${arguments[@]}" </dev/null 2>&1)"
}

# show_script TITLE EXPECTED USER <SCRIPT
show_script() {
  local title=$1 expected=$2 user=$3 script
  script=$(cat)
  printf '\n# %s\n%s=> %s\n' "$title" "$user" "${script//$'\n'/$'\n'"$user=> "}"
  check_output "$expected" "$(as_user "$user" <<<"$script" 2>&1)"
}

tour() {
  show 'Within budget, the proxy is not noticed' 5000 agent \
    'select kind, count(*) from events group by kind order by kind'

  show 'Too many rows' row_limit agent \
    'select id, kind from events'

  show 'Too many bytes' byte_limit agent \
    'select * from events'

  show 'The whole table packed into one row' row_too_wide agent \
    'select json_agg(events) from events'

  show 'A write under the default, read-only policy' 25006 agent \
    'delete from events where id = 1'

  show 'A DELETE without WHERE, which is refused before it writes' rows_changed_limit writer \
    'delete from events' \
    'select count(*) as remaining from events'

  show 'A DELETE of two rows that cascades' 'by cascade' migrator \
    'delete from tenants where id in (1, 2)' \
    'select count(*) as remaining from orders'

  # With \gexec, psql sends each generated statement by itself.
  show_script 'A loop of 200 small deletes in one transaction' max_rows_changed_per_hour migrator <<'END'
begin;
select format('delete from orders where id / 1000 = %s', n) from generate_series(0, 199) as n \gexec
commit;
select count(*) as remaining from orders;
END

  show 'A schema reset' rows_dropped_limit migrator \
    'set client_min_messages = warning' \
    'drop schema shop cascade' \
    'select count(*) as remaining from orders'

  show 'A plan too costly to start' cost_limit writer \
    'select count(*) from events a, events b where a.payload < b.payload'

  show 'A slow statement' 57014 writer \
    'select pg_sleep(60)'

  # A prepared transaction keeps its locks without a connection to keep open.
  as_admin --command "begin; lock table events in share mode; prepare transaction 'migration'"
  show 'A wait for a lock that a migration holds' 55P03 writer \
    "update events set kind = 'refund' where id = 1"
  as_admin --command "rollback prepared 'migration'"

  show 'A transaction left idle' 25P03 writer \
    'begin' '\! sleep 1.5' 'commit'

  show 'A transaction that stays busy for too long' 25P04 writer \
    'begin' 'select 1 as step from pg_sleep(0.8)' 'select 2 as step from pg_sleep(0.8)' \
    'select 3 as step from pg_sleep(0.8)'
}
