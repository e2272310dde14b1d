from webhook._server.metrics import MOST_NAMESPACES, Metrics


def test_namespaces_past_the_limit_share_one_series():
    metrics = Metrics()
    for number in (*range(3 * MOST_NAMESPACES), 0):
        metrics.enforced(f"ci-{number}", "image-not-found", "deny")

    assert metrics._enforced.cache_info().currsize == MOST_NAMESPACES + 1
