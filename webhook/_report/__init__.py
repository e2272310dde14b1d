"""Results for people (text), scripts (JSON), code scanning (SARIF) and test dashboards (JUnit)."""
