#include "rules/sql/catalog_reads.h"

#include <algorithm>
#include <span>

#include "rules/sql/functions.h"
#include "rules/sql/words.h"

namespace pgtether::sql {
namespace {

// The relations of pg_catalog up to version 18. A user's table may also start with pg_.
bool is_catalog_name(std::string_view name) {
  static const WordSet kNames(
      "pg_aggregate pg_aios pg_am pg_amop pg_amproc pg_attrdef pg_attribute pg_auth_members "
      "pg_authid pg_available_extension_versions pg_available_extensions "
      "pg_backend_memory_contexts pg_cast pg_class pg_collation pg_config pg_constraint "
      "pg_conversion pg_cursors pg_database pg_db_role_setting pg_default_acl pg_depend "
      "pg_description pg_enum pg_event_trigger pg_extension pg_file_settings "
      "pg_foreign_data_wrapper pg_foreign_server pg_foreign_table pg_group pg_hba_file_rules "
      "pg_ident_file_mappings pg_index pg_indexes pg_inherits pg_init_privs pg_language "
      "pg_largeobject pg_largeobject_metadata pg_locks pg_matviews pg_namespace pg_opclass "
      "pg_operator pg_opfamily pg_parameter_acl pg_partitioned_table pg_policies pg_policy "
      "pg_prepared_statements pg_prepared_xacts pg_proc pg_publication pg_publication_namespace "
      "pg_publication_rel pg_publication_tables pg_range pg_replication_origin "
      "pg_replication_origin_status pg_replication_slots pg_rewrite pg_roles pg_rules pg_seclabel "
      "pg_seclabels pg_sequence pg_sequences pg_settings pg_shadow pg_shdepend pg_shdescription "
      "pg_shmem_allocations pg_shmem_allocations_numa pg_shseclabel pg_stat_activity "
      "pg_stat_all_indexes pg_stat_all_tables pg_stat_archiver pg_stat_bgwriter "
      "pg_stat_checkpointer pg_stat_database pg_stat_database_conflicts pg_stat_gssapi pg_stat_io "
      "pg_stat_progress_analyze pg_stat_progress_basebackup pg_stat_progress_cluster "
      "pg_stat_progress_copy pg_stat_progress_create_index pg_stat_progress_vacuum "
      "pg_stat_recovery_prefetch pg_stat_replication pg_stat_replication_slots pg_stat_slru "
      "pg_stat_ssl pg_stat_subscription pg_stat_subscription_stats pg_stat_sys_indexes "
      "pg_stat_sys_tables pg_stat_user_functions pg_stat_user_indexes pg_stat_user_tables "
      "pg_stat_wal pg_stat_wal_receiver pg_stat_xact_all_tables pg_stat_xact_sys_tables "
      "pg_stat_xact_user_functions pg_stat_xact_user_tables pg_statio_all_indexes "
      "pg_statio_all_sequences pg_statio_all_tables pg_statio_sys_indexes pg_statio_sys_sequences "
      "pg_statio_sys_tables pg_statio_user_indexes pg_statio_user_sequences pg_statio_user_tables "
      "pg_statistic pg_statistic_ext pg_statistic_ext_data pg_stats pg_stats_ext "
      "pg_stats_ext_exprs pg_subscription pg_subscription_rel pg_tables pg_tablespace "
      "pg_timezone_abbrevs pg_timezone_names pg_transform pg_trigger pg_ts_config pg_ts_config_map "
      "pg_ts_dict pg_ts_parser pg_ts_template pg_type pg_user pg_user_mapping pg_user_mappings "
      "pg_views pg_wait_events");
  return name.starts_with("pg_") && kNames.contains(name);
}

bool is_system_schema(const Name& schema) {
  return schema == "pg_catalog" || schema == "information_schema";
}

bool holds_user_data(const Name& catalog) {
  return catalog == "pg_largeobject" || catalog == "pg_statistic" ||
         catalog == "pg_statistic_ext_data" || catalog.view().starts_with("pg_stats");
}

// Of the functions in the system schemas.
bool returns_user_data(const Name& function) {
  const std::string_view name = function.view();
  return name.find("_to_xml") != std::string_view::npos || name == "lo_get" || name == "loread" ||
         name == "pg_mcv_list_items" || find_guarded_function(name);
}

// A number below 100, the size of an array, or a catalog's count of columns or arguments.
bool take_small_number(TokenStream& tokens) {
  static const WordSet kSizes("array_length array_lower array_upper cardinality");
  static const WordSet kCounts("indnatts indnkeyatts partnatts pronargs relnatts tgnargs");
  if (tokens.current().kind == TokenKind::kNumber) return tokens.take().text.size() <= 2;
  const Name name = tokens.name_of(tokens.take_qualified_name().name);
  if (!tokens.at('(')) return kCounts.contains(name.view());
  return kSizes.contains(name.view()) && tokens.skip_short_list();
}

bool take_small_bound(TokenStream& tokens) {
  return take_small_number(tokens) && (!tokens.accept_any('+', '-') || take_small_number(tokens));
}

// Drivers use generate_series to walk an index's columns or a function's arguments.
bool is_short_series(TokenStream arguments) {
  return arguments.accept('(') && take_small_bound(arguments) && arguments.accept(',') &&
         take_small_bound(arguments) && arguments.at(')');
}

}  // namespace

bool is_catalog(const QualifiedName& relation, Encoding encoding) {
  return relation.qualified() ? is_system_schema(Name(relation.qualifier, encoding))
                              : is_catalog_name(Name(relation.name, encoding).view());
}

void CatalogReads::add_relation(const QualifiedName& relation) {
  if (ruled_out_) return;
  const Name name(relation.name, encoding_);
  if (!relation.qualified() && is_cte(name)) return;
  if (is_catalog(relation, encoding_) && !holds_user_data(name)) {
    found_catalog_ = true;
  } else {
    rule_out();
  }
}

void CatalogReads::add_call(const QualifiedName& function, const TokenStream& arguments) {
  if (ruled_out_) return;
  const Name name(function.name, encoding_);
  if (function.qualified() && !is_system_schema(Name(function.qualifier, encoding_))) {
    rule_out();
  } else if (name == "generate_series") {
    ruled_out_ = !is_short_series(arguments);
  } else if (function.qualified()) {
    ruled_out_ = returns_user_data(name);
  } else {
    ruled_out_ = !is_scalar_builtin(name.view()) && !is_syntax(function.name) &&
                 !is_catalog_row_source(name.view());
  }
}

void CatalogReads::begin_cte(const Token& name, std::size_t depth, bool recursive) {
  if (ruled_out_) return;
  if (cte_count_ == kMaxCtes || is_catalog_name(Name(name, encoding_).view())) {
    rule_out();
  } else {
    ctes_.at(cte_count_++) = {name, depth, recursive};
  }
}

void CatalogReads::end_cte() {
  if (cte_count_ > 0) ctes_.at(cte_count_ - 1).visible = true;
}

void CatalogReads::leave_depth(std::size_t depth) {
  while (cte_count_ > 0 && ctes_.at(cte_count_ - 1).depth >= depth) --cte_count_;
}

bool CatalogReads::is_cte(const Name& name) const {
  return std::ranges::any_of(std::span(ctes_).first(cte_count_), [&](const Cte& cte) {
    return cte.visible && Name(cte.name, encoding_) == name.view();
  });
}

}  // namespace pgtether::sql
