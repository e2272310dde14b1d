import pytest

from tests.unit.checks.startup.start_cases import OURS, host, lines, web


@pytest.fixture
def said(judge):
    """The verdicts on a Deployment with those fields, on one current node unless `objects` has others."""

    def run(*objects, policy=None, images=None, old=None, cluster=None, **fields):
        nodes = [] if any(one["kind"] == "Node" for one in objects) else [host()]
        result = judge(web(**fields), *objects, nodes=nodes, policy=policy, images=images, old=old, cluster=cluster)
        assert not [entry for entry in result.judgement.unchecked if entry.check in OURS]
        for finding in (finding for finding in result.findings if finding.check in OURS):
            assert finding.path[0] in ("spec", "metadata")
            assert "." in finding.message
        return lines(result)

    return run
