-- Each query ends with a semicolon at the end of a line.
-- The standard's views
select table_schema, table_name, table_type from information_schema.tables order by 1, 2;
select table_name, column_name, data_type, is_nullable, column_default from information_schema.columns order by 1, 2, 3;
select column_name, identity_generation, generation_expression from information_schema.columns
  where table_schema = current_schema and 'YES' in (is_identity, replace(is_generated, 'ALWAYS', 'YES'));
select k.table_name, k.column_name from information_schema.table_constraints c join information_schema.key_column_usage k
  using (constraint_schema, constraint_name) where constraint_type = 'PRIMARY KEY' order by 1, k.ordinal_position;
select constraint_name, unique_constraint_name, delete_rule from information_schema.referential_constraints order by 1;
select constraint_name, check_clause from information_schema.check_constraints where constraint_schema = 'public' order by 1, 2;
select table_name, column_name from information_schema.constraint_column_usage order by 1, 2;
select table_name, view_definition, is_updatable from information_schema.views where table_schema = 'public';
select table_name, column_name from information_schema.view_column_usage order by 1, 2;
select routine_name, routine_type, external_language from information_schema.routines where specific_schema = 'public' order by 1;
select parameter_mode, count(*) from information_schema.parameters group by 1 order by 1;
select trigger_name, event_manipulation, action_statement from information_schema.triggers;
select grantee, table_name, string_agg(privilege_type, ',' order by privilege_type) from information_schema.role_table_grants group by 1, 2;
select * from information_schema.sequences;
select domain_name, data_type from information_schema.domains order by 1;
select udt_name, attribute_name from information_schema.attributes order by ordinal_position;
select schema_name from information_schema.schemata where schema_name !~ '^pg_t' order by 1;
select feature_name from information_schema.sql_features where feature_name ~* 'delete|update';
table information_schema.enabled_roles;
-- Relations and columns
select relkind, count(*) from pg_class group by 1 order by 1;
select n.nspname, c.relname, pg_get_userbyid(c.relowner) from pg_catalog.pg_class c left join pg_catalog.pg_namespace n
  on n.oid = c.relnamespace where c.relkind in ('r', 'p', 'v', 'm') and pg_catalog.pg_table_is_visible(c.oid) order by 1, 2;
select attname, format_type(atttypid, atttypmod), attnotnull, pg_get_expr(adbin, adrelid) from pg_attribute
  left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum) where attrelid = 'product'::regclass and attnum > 0 order by attnum;
select attrelid, attname, atttypid from pg_attribute order by attrelid, attnum;
select relname, reltuples::bigint, relpages from pg_class where relnamespace = 'public'::regnamespace order by 1;
select tablename, pg_size_pretty(pg_total_relation_size(format('%I.%I', schemaname, tablename))) from pg_tables
  where schemaname = 'public' order by 1;
select pg_relation_size('line', 'main'), pg_indexes_size('customer'), pg_column_size(row(1, 'a')), pg_relation_filepath('line');
select obj_description('customer'::regclass, 'pg_class'), col_description('product'::regclass, 5);
select objoid::regclass, objsubid, description from pg_description where classoid = 'pg_class'::regclass order by 1, 2;
select inhrelid::regclass, pg_get_expr(relpartbound, oid), pg_get_partkeydef(inhparent) from pg_inherits join pg_class on oid = inhrelid;
select * from pg_partition_tree('event') t, lateral pg_partition_ancestors(t.relid) a;
select pg_get_viewdef('sale'::regclass, true), definition, ispopulated from pg_matviews;
select c.relname, t.relname from pg_class c join pg_class t on t.oid = c.reltoastrelid where c.relname = 'product';
select to_regclass('missing'), to_regclass('"order"'), to_regtype('int[]'), to_regprocedure('spent(int)');
select ctid, xmin = xmax, cmin from category order by ctid desc limit 2;
select sequencename, last_value, pg_get_serial_sequence('product', 'id') from pg_sequences order by 1;
select last_value, is_called from product_id_seq;
-- Indexes and constraints
select indexname, indexdef from pg_indexes where schemaname = 'public' order by 1;
select indexrelid::regclass, array_agg(attname order by n) from pg_index, unnest(indkey) with ordinality k(attnum, n)
  join pg_attribute using (attnum) where attrelid = indrelid group by 1 order by 1;
select pg_get_indexdef(indexrelid, k + 1, true), indoption[k] & 1, pg_get_expr(indpred, indrelid)
  from pg_index, generate_subscripts(indkey, 1) k where indrelid = '"order"'::regclass order by 1;
select (information_schema._pg_expandarray(indkey)).* from pg_index where indrelid = 'line'::regclass;
select conname, contype, pg_get_constraintdef(oid) from pg_constraint where connamespace = 'public'::regnamespace order by 1;
select conrelid::regclass, conname from pg_constraint c where contype = 'f' and not exists
  (select from pg_index where indrelid = conrelid and indkey[0] = conkey[1]) order by 2;
select relname from pg_class c where relkind = 'r' and relnamespace = 'public'::regnamespace
  and oid not in (select indrelid from pg_index where indisprimary) order by 1;
select amname, opcname, opcintype::regtype from pg_opclass join pg_am a on a.oid = opcmethod where opcdefault order by 1, 2;
select amname, pg_indexam_has_property(oid, 'can_unique') from pg_am where amtype = 'i' order by 1;
with recursive needs(rel) as (select 'line'::regclass::oid union select confrelid from pg_constraint, needs
  where conrelid = rel and contype = 'f') select rel::regclass from needs order by 1;
-- Types, functions and dependencies
select oid, typname, typarray, typelem, typdelim from pg_type order by oid;
select typname, array_agg(enumlabel order by enumsortorder) from pg_enum join pg_type t on t.oid = enumtypid group by 1;
select rngtypid::regtype, rngsubtype::regtype, rngmultitypid::regtype from pg_range;
select castsource::regtype, casttarget::regtype from pg_cast where castcontext = 'i' order by 1, 2;
select oid::regprocedure, pg_get_function_result(oid), provolatile from pg_proc order by oid;
select pg_get_functiondef(oid), pg_get_function_arguments(oid) from pg_proc where pronamespace = 'public'::regnamespace order by 1;
select 'pg_terminate_backend'::regproc, 'nextval(regclass)'::regprocedure, prosrc from pg_proc where proname = 'lo_unlink';
select aggfnoid, aggtransfn from pg_aggregate where aggkind <> 'n' order by aggfnoid::oid;
select oprname, count(*) from pg_operator group by 1 having count(*) > 20 order by 1;
select tgname, tgenabled, pg_get_triggerdef(oid, true) from pg_trigger where not tgisinternal;
select pg_describe_object(classid, objid, objsubid), deptype from pg_depend where refobjid = 'product'::regclass order by 1, 2;
select distinct ev_class::regclass from pg_rewrite r join pg_depend on objid = r.oid where refobjid = 'line'::regclass;
select (pg_identify_object('pg_class'::regclass, 'sale'::regclass, 0)).identity;
select rulename, definition from pg_rules order by 1;
select lanname, lanpltrusted from pg_language order by 1;
select extname, extversion from pg_extension;
select name from pg_available_extensions where name in ('dblink', 'citext') order by 1;
select cfgname from pg_ts_config order by 1;
select collname from pg_collation where collname in ('C', 'default', 'POSIX') order by 1;
-- Roles, statistics and the server
select rolname, rolsuper, rolcanlogin, pg_has_role(oid, 'member') from pg_roles order by 1;
select roleid::regrole, member::regrole from pg_auth_members order by 1, 2;
select a.grantee::regrole, a.privilege_type from pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) a where relname = 'sale';
select has_table_privilege('customer', 'delete, update'), has_schema_privilege('public', 'create'), row_security_active('customer');
select policyname, cmd, qual from pg_policies;
select current_user, session_user, user, current_role, current_catalog, current_schemas(true), version();
select datname, pg_encoding_to_char(encoding), datcollate from pg_database where datname = current_database();
select spcname, pg_tablespace_location(oid) from pg_tablespace order by 1;
select attname, null_frac, n_distinct, most_common_vals from pg_stats where tablename = 'customer' order by 1;
select pg_get_statisticsobjdef(oid) from pg_statistic_ext;
select relname, last_autovacuum from pg_stat_user_tables where schemaname = 'public' order by 1;
select indexrelname from pg_stat_user_indexes join pg_index using (indexrelid) where not indisunique order by 1;
select state, query, cardinality(pg_blocking_pids(pid)) from pg_stat_activity where pid = pg_backend_pid();
select mode, granted from pg_locks where relation = 'pg_locks'::regclass and pid = pg_backend_pid();
select name, setting, unit from pg_settings where category like 'Query Tuning%' order by 1;
select current_setting('server_version_num')::int >= 150000, current_setting('no.such', true), pg_is_in_recovery();
select age(datfrozenxid) >= 0, case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else pg_current_wal_lsn() end > '0/0', pg_postmaster_start_time() from pg_database where datname = 'shop';
select count(*) from pg_replication_slots, pg_stat_replication, pg_publication, pg_prepared_xacts;
select word from pg_get_keywords() where catcode = 'R';
select abbrev, utc_offset from pg_timezone_abbrevs where abbrev like 'CE%' order by 1;
select oid, lomowner::regrole from pg_largeobject_metadata;
select pg_sleep(0), pg_typeof(1.0), pg_size_bytes('1 MB'), parse_ident('a."B"'), pg_client_encoding();
show search_path;
show transaction isolation level;
show time zone;
copy (select relname from pg_class order by 1) to stdout;
