"""The principals with a secret that tests share."""

from harness.target import Role

AGENT = Role("agent", "agent-s3cret")
ANALYST = Role("analyst", "analyst-s3cret")
AUDITOR = Role("auditor", "auditor-s3cret")


def principal(role: Role, /, **keys: object) -> dict[str, object]:
    """An entry of `principals`. Join several with |."""
    return {role.name: dict(keys, secret=role.password)}
