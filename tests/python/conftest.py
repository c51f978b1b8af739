from collections import Counter

import pytest

pytest.register_assert_rewrite("harness")


def pytest_terminal_summary(terminalreporter):
    """Prints the counts that docs/operators.md gives for ONNX's suite."""
    passed, specialized = Counter(), Counter()
    for report in terminalreporter.stats.get("passed", []):
        properties = dict(report.user_properties)
        if backend := properties.get("suite_backend"):
            passed[backend] += 1
            specialized[backend] += properties["specialized"]
    for backend, count in passed.items():
        terminalreporter.write_line(
            f"ONNX suite on {backend}: {count} passed, {specialized[backend]} of them specialized"
        )
