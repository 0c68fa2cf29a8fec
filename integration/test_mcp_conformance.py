"""The scenarios of MCP's conformance suite that apply to a server with only its own tools."""

import json
from pathlib import Path

import pytest

from harness.mcp import NODE, http_port, serve_http
from harness.principals import AGENT, principal

pytestmark = pytest.mark.one_server

RUNNER = Path(__file__).parent / "clients/mcp_conformance.js"

# The suite calls these by name, and looks at what else comes with their results.
TOOLS = {
    name: {"description": "For the suite", "sql": "select 1"}
    for name in ["test_streaming_elicitation", "test_logging_tool"]
}

# Each with the checks that do not apply. They need a tool that asks the client for sampling, or a
# server with prompts or resources.
SCENARIOS = {
    ("2025", "server-initialize"): set(),
    ("2025", "ping"): set(),
    ("2025", "tools-list"): set(),
    ("2025", "dns-rebinding-protection"): set(),
    ("2026", "tools-list"): set(),
    ("2026", "http-header-validation"): set(),
    ("2026", "server-stateless"): {
        "sep-2575-server-rejects-undeclared-capability",
        "sep-2575-missing-capability-http-400",
    },
    ("2026", "caching"): {
        "sep-2549-prompts-list-caching-hints",
        "sep-2549-resources-list-caching-hints",
        "sep-2549-resources-templates-list-caching-hints",
    },
}


@pytest.mark.parametrize(("era", "scenario"), SCENARIOS)
def test_scenario(db, serve, tmp_path, era, scenario):
    proxy = serve_http(serve, db, principals=principal(AGENT), operations=TOOLS)
    options = ["--scenario", scenario, "--output-dir", tmp_path / "results"]
    if era == "2026":
        options += ["--spec-version", "2026-07-28"]

    run = db.run(NODE, RUNNER, era, str(http_port(proxy)), AGENT.password, *options, cwd=tmp_path)

    reports = list(tmp_path.glob("results/**/checks.json"))
    assert reports, run.stdout + run.stderr
    checks = json.loads(reports[0].read_text())
    assert any(check["status"] == "SUCCESS" for check in checks)
    failed = {check["id"] for check in checks if check["status"] in ("FAILURE", "WARNING")}
    assert failed == SCENARIOS[era, scenario], run.stdout
