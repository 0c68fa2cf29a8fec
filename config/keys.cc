// Every key, once. Its flag, variable, help, line in `pgtether check` and row in
// docs/configuration.md all come from its row here, and its default from the field that it fills.

#include "config/keys.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <array>

#include "config/document.h"
#include "config/export_link.h"
#include "config/formats.h"
#include "config/operations.h"
#include "config/sandbox_keys.h"
#include "rules/sql/token_stream.h"
#include "rules/writes/limits.h"

namespace pgtether::config {
namespace {

using format::Choice;
using format::ListOf;
using format::Number;
using format::OneOrMore;
using format::OrUnlimited;
using format::Text;

using CountLimit = OrUnlimited<Number<>>;
using RowLimit = OrUnlimited<format::RowCount>;
using SizeLimit = OrUnlimited<format::Size>;
using TimeLimit = OrUnlimited<format::Timeout>;

// A row, which becomes a Key of the table that it is put in. `Path` is the chain of members that
// leads to its field.
template <typename Format, auto... Path>
struct Row {
  std::string_view name;
  std::string_view help;

  template <typename Target>
  constexpr operator Key<Target>() const {  // NOLINT(google-explicit-constructor)
    return {{name, Format::kSyntax, help},
            [](const Value& value, Target& target) { (target.*....*Path) = Format::read(value); },
            [](const Target& target) { return Format::show((target.*....*Path)); }};
  }
};

// For a write limit whose default depends on another key. It shows the value in force.
template <auto PolicyField, auto LimitsField>
constexpr Key<Policy> make_derived_limit_key(std::string_view name, std::string_view help) {
  return {
      {name, RowLimit::kSyntax, help},
      [](const Value& value, Policy& policy) {
        (policy.*PolicyField).emplace(RowLimit::read(value));
      },
      [](const Policy& policy) { return RowLimit::show(get_write_limits(policy).*LimitsField); }};
}

constexpr auto kAccessNames =
    std::to_array({to_string(Access::kReadOnly), to_string(Access::kReadWrite),
                   to_string(Access::kSchema), to_string(Access::kUnrestricted)});
constexpr auto kModeNames = std::to_array<std::string_view>({"enforce", "observe"});
constexpr auto kEvidenceNames = std::to_array<std::string_view>({"brief", "full"});
constexpr auto kScopeNames = std::to_array<std::string_view>({"principal", "tenant"});
constexpr auto kTypeNames = std::to_array<std::string_view>(
    {"text", "int", "numeric", "boolean", "date", "timestamp", "uuid"});
constexpr auto kSourceNames = std::to_array<std::string_view>({"caller", "tenant"});
constexpr auto kPoolingNames = std::to_array<std::string_view>({"none", "session"});

// For a key with no default.
template <typename Format>
struct Optional {
  using Held = decltype(Format::read(std::declval<Value>()));

  static constexpr std::string_view kSyntax = Format::kSyntax;
  static std::optional<Held> read(const Value& value) { return Format::read(value); }
  static std::string show(const std::optional<Held>& held) {
    return held ? Format::show(*held) : "";
  }
};

// A file that need not be there yet.
struct OutputFile : format::File {
  static std::string read(const Value& value) { return value.locate(Text::read(value)); }
};

// A list of maps, or one map. In a flag or a variable it is the same YAML, on one line.
struct Quotas {
  static constexpr std::string_view kSyntax = "YAML";

  static std::vector<Quota> read(const Value& value) {
    const Value tree = value.kind == Value::Kind::kText && !value.origin.is_file()
                           ? parse_yaml(value.raw, value.origin)
                           : value;
    if (tree.kind == Value::Kind::kText)
      value.fail("expected a list such as [{per: 1h, rows: 5000}]");
    if (tree.kind == Value::Kind::kMap) return {read_one(tree)};
    std::vector<Quota> quotas;
    std::ranges::transform(tree.children, std::back_inserter(quotas), read_one);
    return quotas;
  }

  static Quota read_one(const Value& map) {
    Quota quota;
    read_keys(map, quota_keys(), quota);
    if (map.find("per") == nullptr) map.fail("a quota needs per, the length of its window");
    if (!quota.statements && !quota.rows && !quota.bytes && !quota.time) {
      map.fail("a quota needs a limit on statements, rows, bytes or time");
    }
    return quota;
  }

  static std::string show(const std::vector<Quota>& quotas) {
    return absl::StrJoin(quotas, ", ", [](std::string* text, const Quota& quota) {
      std::vector<std::string> entries;
      for (const auto& key : quota_keys()) {
        const std::string shown = key.show(quota);
        if (shown != "unlimited") entries.push_back(fmt::format("{}: {}", key.name, shown));
      }
      *text += fmt::format("{{{}}}", absl::StrJoin(entries, ", "));
    });
  }
};

// Text that may be empty or run over several lines.
struct AnyText : Text {
  static constexpr std::string_view kSyntax = "TEXT";
  static std::string read(const Value& value) { return value.text(); }
};

struct OrderColumn {
  static OrderKey read(const Value& value) {
    const std::string text = value.text();
    sql::TokenStream tokens(text, {});
    OrderKey key{std::string(tokens.name_of(tokens.take()).view()), tokens.at("desc")};
    tokens.accept_any("asc", "desc");
    if (key.column.empty() || tokens.current().kind != sql::TokenKind::kEnd) {
      value.reject("is not a column of the result, alone or with asc or desc");
    }
    return key;
  }
  static std::string show(const OrderKey& key) {
    return key.column + (key.descending ? " desc" : "");
  }
};

struct ParameterMap {
  static OperationParameter read(const Value& map) { return read_parameter(map); }
  static std::string show(const OperationParameter& parameter) {
    std::vector<std::string> entries;
    for (const auto& key : parameter_keys()) {
      const std::string shown = key.show(parameter);
      if (!shown.empty()) entries.push_back(fmt::format("{}: {}", key.name, shown));
    }
    return fmt::format("{{{}}}", absl::StrJoin(entries, ", "));
  }
};

constexpr auto kSettings = std::to_array<Key<Draft>>({
    Row<format::DeferredUrl, &Draft::upstream>{
        "upstream", "The database, as a connection string. Without it, DATABASE_URL serves."},
    Row<ListOf<Text>, &Draft::databases>{
        "databases", "Further databases that the upstream's credentials may reach: `test_*`."},
    Row<Choice<UpstreamPooling, kPoolingNames>, &Config::upstream_pooling>{
        "upstream_pooling", "`session` if the upstream is a session pooler; otherwise `none`."},
    Row<OneOrMore<format::ListenAddress>, &Config::listen>{
        "listen", "Where clients connect: `host:port`, `:port`, a port, or a socket's folder."},
    Row<Optional<format::ListenAddress>, &Config::http>{
        "http", "Where `serve` answers HTTP: MCP, metrics, the status page. Off unless set."},
    Row<ListOf<Text>, &Config::http_hosts>{
        "http_hosts", "Host names besides localhost that HTTP clients may use, as patterns."},
    Row<Number<std::uint64_t, 1>, &Config::http_rate_limit>{
        "http_rate_limit", "MCP requests a second that one principal may send over HTTP."},
    Row<format::Secret, &Config::admin_token>{
        "admin_token", "Opens the status page, `status`, `kill`, `pause` and `resume`."},
    Row<format::SecretFile, &Config::admin_token>{"admin_token_file",
                                                  "The same, read from a file."},
    Row<OutputFile, &Config::audit>{"audit",
                                    "Appends a JSON line here for each statement. Off unless set."},
    Row<format::Switch, &Config::audit_literals>{
        "audit_literals", "Keep literals, parameters and error texts in the audit file."},
    Row<format::Size, &Config::total_spool>{
        "total_spool", "Memory for all the MCP results that wait to be paged."},
    Row<Text, &Config::environment>{"environment", "Names this deployment in MCP's evidence."},
    Row<format::Secret, &Draft::secret>{
        "secret", "Makes the principal `agent`, who logs in with this password."},
    Row<format::SecretFile, &Draft::secret>{"secret_file", "The same, read from a file."},
    Row<format::Switch, &Config::allow_unchallenged>{
        "allow_unchallenged", "Extend the proxy's own `trust` or `peer` login to any client."},
    Row<format::File, &Config::tls, &ListenerTls::cert>{
        "tls.cert", "The certificate chain shown to clients, in PEM. Turns TLS on."},
    Row<format::File, &Config::tls, &ListenerTls::key>{"tls.key", "Its private key, in PEM."},
    Row<format::File, &Config::tls, &ListenerTls::client_ca>{
        "tls.client_ca", "Clients must show a certificate that one of these has signed."},
    Row<format::Switch, &Config::tls, &ListenerTls::require>{
        "tls.require", "Refuse TCP clients that do not use TLS."},
    Row<format::MessageSize, &Config::max_message_size>{
        "max_message_size", "The largest statement or other message that a client may send."},
    Row<format::Timeout, &Config::login_timeout>{"login_timeout",
                                                 "How long a client may take to log in."},
    Row<format::Timeout, &Config::drain_timeout>{"drain_timeout",
                                                 "How long running work may go on after SIGTERM."},
    Row<Number<unsigned, 0, 10'000>, &Config::pool_size>{
        "pool_size", "Idle server connections kept for each principal with a secret."},
    Row<format::Timeout, &Config::pool_idle_timeout>{"pool_idle_timeout",
                                                     "How long each of those is kept."},
    Row<Number<unsigned, 1, 256>, &Config::workers>{"workers", "Threads that serve connections."},
    Row<format::StateStore, &Config::state>{"state",
                                            "Keeps quotas and receipts: a SQLite file or "
                                            "`redis://host`. Default: the user's state folder."},
    Row<format::LogLevel, &Config::log_level>{
        "log_level", "`trace`, `debug`, `info`, `warn`, `error` or `off`."},
    Row<format::DeferredMap, &Draft::profile_entries>{"profiles",
                                                      "Several upstreams, each under a name."},
    Row<format::DeferredMap, &Draft::export_entries>{
        "exports", "Folders and buckets that results may be exported to, each under a name."},
    Row<format::DeferredName, &Draft::sandboxes_entry>{
        "sandboxes", "The profile that clone_database makes its copies on. Off unless set."},
    Row<format::DeferredMap, &Draft::operation_entries>{
        "operations", "Approved queries, each an MCP tool under its name."},
    Row<format::DeferredMap, &Draft::policy_entries>{"policies", "Budgets, each set under a name."},
    Row<format::DeferredMap, &Draft::principal_entries>{"principals",
                                                        "Who gets which policy, by name."},
});

constexpr auto kPolicyKeys = std::to_array<Key<Policy>>({
    Row<Choice<Access, kAccessNames>, &Policy::access>{
        "access", "`read-only`, `read-write`, `schema` or `unrestricted`."},
    Row<Choice<Mode, kModeNames>, &Policy::mode>{
        "mode", "`enforce`, or `observe` to change nothing and log what would have tripped."},
    Row<RowLimit, &Policy::max_rows>{"max_rows", "Rows of one statement, cursor or COPY."},
    Row<RowLimit, &Policy::max_catalog_rows>{
        "max_catalog_rows", "Takes its place for a statement that reads only the system catalogs."},
    Row<SizeLimit, &Policy::max_bytes>{"max_bytes",
                                       "Bytes of one statement, cursor or COPY, on the wire."},
    Row<RowLimit, &Policy::max_rows_changed>{
        "max_rows_changed", "Rows that one statement updates or deletes, by any route."},
    make_derived_limit_key<&Policy::max_rows_inserted, &WriteLimits::inserted>(
        "max_rows_inserted",
        "Rows that one statement inserts. Unless set, 100 times max_rows_changed."),
    make_derived_limit_key<&Policy::max_rows_changed_per_hour, &WriteLimits::changed_per_hour>(
        "max_rows_changed_per_hour",
        "Rows that one principal updates or deletes in an hour. Unless set, 10 times "
        "max_rows_changed."),
    Row<RowLimit, &Policy::max_rows_dropped>{
        "max_rows_dropped", "Rows that one statement removes by TRUNCATE or DROP."},
    Row<ListOf<Text>, &Policy::disposable_databases>{
        "disposable_databases",
        "Databases that it may reach, create and drop, with no write budget: `test_*`."},
    Row<OrUnlimited<format::Cost>, &Policy::max_cost>{
        "max_cost", "The planner's total cost, checked before the statement runs."},
    Row<TimeLimit, &Policy::statement_timeout>{"statement_timeout",
                                               "One statement, until its last byte is delivered."},
    Row<TimeLimit, &Policy::lock_timeout>{"lock_timeout", "One wait for a lock."},
    Row<TimeLimit, &Policy::idle_in_transaction_timeout>{
        "idle_in_transaction_timeout", "One pause between the statements of a transaction."},
    Row<TimeLimit, &Policy::transaction_timeout>{"transaction_timeout", "One whole transaction."},
    Row<CountLimit, &Policy::max_connections>{"max_connections", "Connections of one principal."},
    Row<CountLimit, &Policy::max_concurrent>{
        "max_concurrent", "Statements of one principal that run at once. The others wait."},
    Row<TimeLimit, &Policy::queue_timeout>{"queue_timeout", "How long they may wait."},
    Row<Quotas, &Policy::quotas>{
        "quotas", "Limits over time, across connections: `[{per: 1h, rows: 1000000}]`."},
    Row<ListOf<format::FunctionPattern>, &Policy::deny_functions>{
        "deny_functions", "Functions to refuse besides the built-in list. A name may end in `*`."},
    Row<ListOf<format::FunctionPattern>, &Policy::allow_functions>{
        "allow_functions", "Functions to allow despite the built-in list."},
    Row<ListOf<Text>, &Policy::operations>{"operations",
                                           "The approved operations that it may use, as patterns."},
    Row<format::Switch, &Policy::free_sql>{
        "free_sql", "Whether it may send SQL of its own, over MCP or the wire."},
    Row<Number<std::uint64_t, 1>, &Policy::page_rows>{"page_rows", "Rows of one MCP reply."},
    Row<format::Size, &Policy::page_bytes>{"page_bytes", "Bytes of those rows, as JSON."},
    Row<Number<std::uint64_t, 1>, &Policy::max_page_rows>{
        "max_page_rows", "The most that a caller may ask for as page_rows."},
    Row<format::Size, &Policy::max_page_bytes>{
        "max_page_bytes", "The most that a caller may ask for as page_bytes; at most 4MB."},
    Row<OrUnlimited<Number<std::uint64_t, 1>>, &Policy::max_pages>{"max_pages",
                                                                   "Pages of one MCP result."},
    Row<format::Size, &Policy::max_spool>{
        "max_spool", "Memory for one principal's MCP results that wait to be paged."},
    Row<format::Timeout, &Policy::continuation_ttl>{"continuation_ttl",
                                                    "How long those results are kept."},
    Row<format::Timeout, &Policy::fetch_timeout>{
        "fetch_timeout", "How long get_results waits for an async query; at most 10min."},
    Row<Optional<format::Timeout>, &Policy::async_timeout>{
        "async_timeout", "Takes the place of statement_timeout for an async query."},
    Row<ListOf<Text>, &Policy::exports>{"exports", "The links that export_query may write to."},
    Row<RowLimit, &Policy::export_max_rows>{"export_max_rows", "Rows of one export."},
    Row<SizeLimit, &Policy::export_max_bytes>{"export_max_bytes",
                                              "Bytes of one export, on the wire and as a file."},
    Row<TimeLimit, &Policy::export_timeout>{"export_timeout", "One export, until it is stored."},
    Row<Number<>, &Policy::max_sandboxes>{"max_sandboxes",
                                          "Sandboxes that one principal may have at once."},
    Row<Choice<Evidence, kEvidenceNames>, &Policy::evidence>{
        "evidence", "`full` shows all evidence even for a read that is whole; otherwise `brief`."},
});

constexpr auto kQuotaKeys = std::to_array<Key<Quota>>({
    Row<format::Window, &Quota::per>{"per", "The window: `10min`, `hour`, `7d`. Required."},
    Row<CountLimit, &Quota::statements>{"statements", "Statements run in the window."},
    Row<RowLimit, &Quota::rows>{"rows", "Rows returned in the window."},
    Row<SizeLimit, &Quota::bytes>{"bytes", "Bytes returned in the window."},
    Row<OrUnlimited<format::Period>, &Quota::time>{"time", "Database time used in the window."},
    Row<Choice<Quota::Scope, kScopeNames>, &Quota::scope>{
        "scope", "`principal` (the default), or `tenant` for all principals of a tenant together."},
});

constexpr auto kExportLinkKeys = std::to_array<Key<ExportLink>>({
    Row<Text, &ExportLink::url>{"url", "`file:///folder` or `s3://bucket/prefix`. Required."},
    Row<Text, &ExportLink::endpoint>{
        "endpoint",
        "The S3 server, if not Amazon's. Default: AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL."},
    Row<Text, &ExportLink::region>{"region",
                                   "Default: AWS_REGION, AWS_DEFAULT_REGION, or `us-east-1`."},
    Row<format::Secret, &ExportLink::access_key_id>{"access_key_id", "Default: AWS_ACCESS_KEY_ID."},
    Row<format::Secret, &ExportLink::secret_access_key>{"secret_access_key",
                                                        "Default: AWS_SECRET_ACCESS_KEY."},
    Row<format::Secret, &ExportLink::session_token>{
        "session_token", "For temporary credentials. Default: AWS_SESSION_TOKEN."},
});

constexpr auto kOperationKeys = std::to_array<Key<ApprovedOperation>>({
    Row<AnyText, &ApprovedOperation::description>{"description",
                                                  "What the model is told of it. Required."},
    Row<AnyText, &ApprovedOperation::sql>{"sql", "One query that only reads. Required."},
    Row<ListOf<ParameterMap>, &ApprovedOperation::parameters>{"parameters",
                                                              "What `$1`, `$2` and so on are."},
    Row<OneOrMore<OrderColumn>, &ApprovedOperation::order_by>{
        "order_by", "Columns of the result that are unique together: `[revenue desc, id]`."},
    Row<Text, &ApprovedOperation::profile>{"profile", "The profile that it runs on, if not any."},
});

constexpr auto kParameterKeys = std::to_array<Key<OperationParameter>>({
    Row<Text, &OperationParameter::name>{"name", "The tool's argument. Required."},
    Row<Choice<OperationParameter::Type, kTypeNames>, &OperationParameter::type>{
        "type", "`text` (the default), `int`, `numeric`, `boolean`, `date`, `timestamp`, `uuid`."},
    Row<AnyText, &OperationParameter::description>{"description", "What the model is told of it."},
    Row<Choice<OperationParameter::Source, kSourceNames>, &OperationParameter::from>{
        "from", "`caller` (the default), or `tenant` for the principal's, which no call can set."},
    Row<Optional<AnyText>, &OperationParameter::fallback>{
        "default", "Its value if the call gives none. Without this it is required."},
    Row<Optional<AnyText>, &OperationParameter::min>{"min", "The least number, date or timestamp."},
    Row<Optional<AnyText>, &OperationParameter::max>{"max", "The greatest."},
    Row<Number<std::uint64_t, 1>, &OperationParameter::max_length>{
        "max_length", "The most characters of a value; 1000 if not said."},
    Row<OneOrMore<AnyText>, &OperationParameter::choices>{"choices", "The only values it takes."},
});

constexpr auto kProfileKeys = std::to_array<Key<ProfileDraft>>({
    Row<format::DeferredUrl, &ProfileDraft::url>{"url", "The connection string. Required."},
    Row<ListOf<Text>, &ProfileDraft::databases>{
        "databases", "Further databases that its credentials may reach, as patterns."},
});

constexpr auto kSandboxKeys = std::to_array<Key<SandboxesDraft>>({
    Row<format::DeferredName, &SandboxesDraft::profile_name>{
        "profile", "The server to make them on, with a role that may do so. Required."},
    Row<format::Timeout, &Sandboxes::ttl>{"ttl", "How long a sandbox lasts. Default: `1h`."},
    Row<format::Size, &Sandboxes::max_size>{
        "max_size", "The largest dump to restore, uncompressed. Default: `1GB`."},
    Row<format::Timeout, &Sandboxes::command_timeout>{
        "command_timeout", "One whole clone, or other work on the target. Default: `5min`."},
    Row<format::ProgramFolder, &Sandboxes::programs>{
        "programs", "Where pg_dump and pg_restore are, if they are not to be looked for."},
    Row<ListOf<Text>, &Sandboxes::extensions>{
        "extensions", "Extensions that need a superuser and are allowed even so, as patterns."},
});

constexpr auto kPrincipalKeys = std::to_array<Key<PrincipalDraft>>({
    Row<format::DeferredName, &PrincipalDraft::policy_name>{"policy",
                                                            "Its policy, if not `default`."},
    Row<format::Secret, &Principal::secret>{
        "secret", "Its password at the proxy, or a SCRAM verifier of it."},
    Row<format::SecretFile, &Principal::secret>{"secret_file", "The same, read from a file."},
    Row<OneOrMore<Text>, &Principal::match, &Match::users>{"match.user",
                                                           "Database users, as patterns."},
    Row<OneOrMore<Text>, &Principal::match, &Match::databases>{"match.database",
                                                               "Databases asked for, as patterns."},
    Row<OneOrMore<format::ClientNetwork>, &Principal::match, &Match::addresses>{
        "match.address", "Client addresses or networks: `10.0.0.0/8`, `::1`."},
    Row<OneOrMore<Text>, &Principal::profiles>{"profiles",
                                               "The profiles that it may use, if not all."},
    Row<Text, &Principal::tenant>{"tenant", "Its group for quotas with `scope: tenant`."},
    Row<Text, &Principal::role>{"role", "The role that its sessions take and cannot leave."},
    Row<format::PinnedSettings, &Principal::settings>{
        "settings", "Settings that its sessions get and cannot change: `{app.tenant: acme}`."},
    Row<format::Moment, &Principal::expires>{
        "expires",
        "When its access ends: `2030-01-31`, `2030-01-31T18:00+01:00`. UTC if not said."},
});

}  // namespace

Keys<Draft> setting_keys() { return kSettings; }
Keys<Policy> policy_keys() { return kPolicyKeys; }
Keys<Quota> quota_keys() { return kQuotaKeys; }
Keys<ExportLink> export_link_keys() { return kExportLinkKeys; }
Keys<ApprovedOperation> operation_keys() { return kOperationKeys; }
Keys<OperationParameter> parameter_keys() { return kParameterKeys; }
Keys<ProfileDraft> profile_keys() { return kProfileKeys; }
Keys<SandboxesDraft> sandbox_keys() { return kSandboxKeys; }
Keys<PrincipalDraft> principal_keys() { return kPrincipalKeys; }

}  // namespace pgtether::config
