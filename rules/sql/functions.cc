#include "rules/sql/functions.h"

#include <algorithm>
#include <array>

namespace pgtether::sql {

std::span<const FunctionGroup> guarded_functions() {
  static const auto kGroups = std::to_array<FunctionGroup>({
      {Effect::kWrites, Access::kReadWrite, "writes",
       WordSet("nextval setval pg_notify txid_current pg_current_xact_id")},
      {Effect::kWritesLargeObjects, Access::kReadWrite, "writes a large object",
       WordSet("lo_creat lo_create lo_from_bytea lo_put lo_truncate lo_truncate64 lo_unlink "
               "lowrite")},
      {Effect::kMaintains, Access::kSchema, "does maintenance",
       WordSet("brin_desummarize_range brin_summarize_new_values brin_summarize_range "
               "gin_clean_pending_list pg_clear_attribute_stats pg_clear_relation_stats "
               "pg_import_system_collations pg_restore_attribute_stats pg_restore_relation_stats "
               "pg_truncate_visibility_map")},
      {Effect::kSignals, Access::kUnrestricted, "signals other processes",
       WordSet("pg_cancel_backend pg_terminate_backend pg_log_backend_memory_contexts "
               "pg_reload_conf pg_rotate_logfile pg_rotate_logfile_old pg_logfile_rotate "
               "pg_promote")},
      {Effect::kReachesFiles, Access::kUnrestricted, "reaches the server's files",
       WordSet("lo_export lo_import pg_read_binary_file pg_read_file pg_read_file_old pg_stat_file "
               "pg_ls_dir pg_ls_archive_statusdir pg_ls_logdir pg_ls_logicalmapdir "
               "pg_ls_logicalsnapdir pg_ls_replslotdir pg_ls_summariesdir pg_ls_tmpdir "
               "pg_ls_waldir pg_file_rename pg_file_sync pg_file_unlink pg_file_write "
               "pg_logdir_ls autoprewarm_dump_now")},
      {Effect::kReachesServers, Access::kUnrestricted, "reaches other servers",
       WordSet("dblink dblink_cancel_query dblink_close dblink_connect dblink_connect_u "
               "dblink_exec dblink_fetch dblink_get_result dblink_open dblink_send_query "
               "http http_delete http_get http_head http_patch http_post http_put")},
      {Effect::kRunsSql, Access::kUnrestricted, "runs SQL from a string",
       WordSet("query_to_xml query_to_xml_and_xmlschema query_to_xmlschema ts_rewrite ts_stat "
               "connectby crosstab crosstab2 crosstab3 crosstab4 xpath_table "
               "pg_background_launch")},
      {Effect::kAdministers, Access::kUnrestricted, "changes the server's state",
       WordSet("pg_backup_start pg_backup_stop pg_start_backup pg_stop_backup "
               "pg_create_restore_point pg_switch_wal pg_log_standby_snapshot "
               "pg_wal_replay_pause pg_wal_replay_resume pg_logical_emit_message "
               "pg_copy_logical_replication_slot pg_copy_physical_replication_slot "
               "pg_create_logical_replication_slot pg_create_physical_replication_slot "
               "pg_drop_replication_slot pg_replication_slot_advance pg_sync_replication_slots "
               "pg_logical_slot_get_binary_changes pg_logical_slot_get_changes "
               "pg_logical_slot_peek_binary_changes pg_logical_slot_peek_changes "
               "pg_replication_origin_advance pg_replication_origin_create "
               "pg_replication_origin_drop pg_replication_origin_session_reset "
               "pg_replication_origin_session_setup pg_replication_origin_xact_reset "
               "pg_replication_origin_xact_setup pg_stat_reset pg_stat_reset_backend_stats "
               "pg_stat_reset_replication_slot pg_stat_reset_shared "
               "pg_stat_reset_single_function_counters pg_stat_reset_single_table_counters "
               "pg_stat_reset_slru pg_stat_reset_subscription_stats pg_stat_statements_reset "
               "pg_nextoid pg_stop_making_pinned_objects heap_force_freeze heap_force_kill "
               "autoprewarm_start_worker pg_buffercache_evict pg_buffercache_evict_all "
               "pg_buffercache_evict_relation")},
  });
  return kGroups;
}

std::optional<GuardedFunction> find_guarded_function(std::string_view name) {
  for (const FunctionGroup& group : guarded_functions()) {
    if (const auto found = group.names.find(name)) return GuardedFunction{&group, *found};
  }
  return std::nullopt;
}

bool is_scalar_builtin(std::string_view name) {
  static const WordSet kNames(
      "abs acldefault age array_agg array_append array_cat array_dims array_length array_lower "
      "array_position array_positions array_prepend array_remove array_to_json array_to_string "
      "array_upper ascii avg bit_and bit_or bool_and bool_or btrim cardinality ceil char_length "
      "chr "
      "clock_timestamp col_description concat concat_ws convert_from count current_database "
      "current_schema current_schemas current_setting currval date_part date_trunc decode "
      "dense_rank encode every extract first_value floor format format_type gen_random_uuid "
      "initcap json_agg json_build_array json_build_object json_object_agg jsonb_agg "
      "jsonb_build_array jsonb_build_object jsonb_object_agg lag last_value lead length lower lpad "
      "ltrim max md5 min mod name nextval now obj_description octet_length oid oidvectortypes "
      "overlay position quote_ident quote_literal quote_nullable random rank regexp_match "
      "regexp_replace regexp_split_to_array replace round row_number row_to_json rpad rtrim "
      "set_config shobj_description split_part starts_with statement_timestamp string_agg "
      "string_to_array strpos substr substring sum text to_char to_date to_json to_jsonb "
      "to_regclass to_regnamespace to_regproc to_regprocedure to_regrole to_regtype to_timestamp "
      "transaction_timestamp translate trim trunc upper uuid_generate_v4 uuidv4 uuidv7 version "
      "pg_backend_pid pg_blocking_pids pg_collation_is_visible pg_column_is_updatable "
      "pg_database_size pg_describe_object pg_encoding_to_char pg_function_is_visible "
      "pg_get_constraintdef pg_get_expr pg_get_function_arguments "
      "pg_get_function_identity_arguments pg_get_function_result pg_get_function_sqlbody "
      "pg_get_functiondef pg_get_indexdef pg_get_partition_constraintdef pg_get_partkeydef "
      "pg_get_ruledef pg_get_serial_sequence pg_get_statisticsobjdef pg_get_triggerdef "
      "pg_get_userbyid pg_get_viewdef pg_has_role pg_index_column_has_property "
      "pg_index_has_property pg_indexam_has_property pg_indexes_size pg_is_in_recovery "
      "pg_is_other_temp_schema pg_my_temp_schema pg_partition_root pg_relation_filenode "
      "pg_relation_is_updatable pg_relation_size pg_sequence_last_value pg_size_pretty "
      "pg_table_is_visible pg_table_size pg_tablespace_location pg_tablespace_size "
      "pg_total_relation_size pg_type_is_visible pg_typeof has_any_column_privilege "
      "has_column_privilege has_database_privilege has_function_privilege has_schema_privilege "
      "has_sequence_privilege has_table_privilege has_type_privilege");
  return kNames.contains(name);
}

bool is_catalog_row_source(std::string_view name) {
  static const WordSet kNames(
      "aclexplode generate_subscripts pg_get_keywords pg_get_sequence_data pg_options_to_table "
      "pg_partition_ancestors pg_partition_tree pg_show_all_settings regexp_matches unnest");
  return kNames.contains(name);
}

std::string_view large_object_function(std::uint32_t oid) {
  struct Entry {
    std::uint32_t oid;
    std::string_view name;
  };
  // Built-in OIDs are the same in every version and database.
  static constexpr auto kEntries = std::to_array<Entry>({
      {715, "lo_create"},      {764, "lo_import"},   {765, "lo_export"},  {767, "lo_import"},
      {952, "lo_open"},        {953, "lo_close"},    {954, "loread"},     {955, "lowrite"},
      {956, "lo_lseek"},       {957, "lo_creat"},    {958, "lo_tell"},    {964, "lo_unlink"},
      {1004, "lo_truncate"},   {3170, "lo_lseek64"}, {3171, "lo_tell64"}, {3172, "lo_truncate64"},
      {3457, "lo_from_bytea"}, {3458, "lo_get"},     {3459, "lo_get"},    {3460, "lo_put"},
  });
  const auto* entry = std::ranges::find(kEntries, oid, &Entry::oid);
  return entry == kEntries.end() ? std::string_view() : entry->name;
}

}  // namespace pgtether::sql
