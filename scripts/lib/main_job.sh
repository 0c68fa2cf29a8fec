# shellcheck shell=bash

# check_main_job BINARY
# Puts BINARY, run from a folder outside the checkout, in front of a real server.
check_main_job() {
  step "Running the main job with $1"
  PGTETHER_TEST_BINARY=$1 /usr/bin/python3 -m pytest --quiet "${root:?}/integration/test_main_job.py"
}
