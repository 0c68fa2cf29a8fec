# shellcheck shell=bash
# Programs that Debian 12 lacks, and caches. They live outside the checkout, so clones share them.

if ((EUID == 0)); then
  # PostgreSQL will not run as root, and its own user cannot read root's home.
  tools=${PGTETHER_TEST_TOOLS:-/var/tmp/pgtether-tools}
else
  tools=${PGTETHER_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/pgtether}
fi
tools=$(realpath --canonicalize-missing --no-symlinks "$tools")
(umask 022 && mkdir -p "$tools")
[[ $(stat --format %u "$tools") == "$EUID" ]] ||
  die "$tools belongs to another user; set PGTETHER_TEST_TOOLS to a folder of your own"

# conda_install FOLDER PACKAGE VERSION
# Fails only if the package is missing and there is no micromamba to install it with.
conda_install() {
  local prefix=$tools/$1 package=$2 version=$3
  if compgen -G "$prefix/conda-meta/$package-$version.*.json" >/dev/null; then return; fi
  have micromamba || return 1
  step "Installing $package $version from conda-forge into $prefix"
  (
    umask 022
    micromamba create --quiet --yes --prefix "$prefix" \
      --override-channels --channel conda-forge "$package=$version"
  ) || die "micromamba could not install $package $version"
}

# Explains a failure of conda_install.
needs_micromamba() {
  echo "$1 comes from conda-forge, which takes micromamba on PATH. That is a single file:" \
    'see "Micromamba Installation" in the Mamba documentation.'
}

install_node_clients() {
  local clients=${root:?}/integration/clients
  if [[ $clients/node_modules/.package-lock.json -nt $clients/package-lock.json ]]; then return; fi
  step "Installing the Node.js clients"
  npm ci --prefix "$clients" --ignore-scripts --no-audit --no-fund
}

# Sets PGTETHER_TEST_NODE to a Node.js of version 22 or later, which Debian 12 lacks.
find_recent_node() {
  if [[ -n ${PGTETHER_TEST_NODE:-} ]]; then return; fi
  if (($(node --print 'parseInt(process.versions.node)') >= 22)); then
    export PGTETHER_TEST_NODE=node
  else
    conda_install node22 nodejs 22 && export PGTETHER_TEST_NODE=$tools/node22/bin/node
  fi
}

leave_out_conformance() {
  [[ -z ${CI:-} ]] || die "$(needs_micromamba 'Node.js 22')"
  step "Leaving out MCP's conformance suite. $(needs_micromamba 'Node.js 22')"
  export PYTEST_ADDOPTS="${PYTEST_ADDOPTS:-} --ignore=integration/test_mcp_conformance.py"
}

# Installs all that they need, apart from the servers that Debian lacks.
prepare_integration_tests() {
  "$root/scripts/install" build server harness integration bench
  install_node_clients
  conda_install minio minio-server 2025.01 ||
    step "The tests of S3 will fail. $(needs_micromamba MinIO)"
  conda_install duckdb duckdb-cli 1.5 ||
    step "The tests of Parquet will fail. $(needs_micromamba DuckDB)"
  find_recent_node || leave_out_conformance
}

# They spend much of their time waiting for timeouts, so three share two cores well.
run_integration_tests() { /usr/bin/python3 -m pytest -n 3 "$@"; }
