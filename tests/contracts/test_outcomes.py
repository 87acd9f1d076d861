import pytest

from qjs_contracts.outcomes import report_is_due


@pytest.mark.parametrize("later_step_printed", [True, False])
def test_a_step_that_only_says_it_found_nothing_gives_only_if_rows_no_reason_to_mail(later_step_printed):
    steps = [
        {"attempt": 1, "step": 1, "status": "SUCCESS", "nothing": "continue", "printed": True},
        {"attempt": 1, "step": 2, "status": "SUCCESS", "printed": later_step_printed},
    ]
    assert report_is_due({"to": ["ops@example.com"], "only_if_rows": True}, steps) is later_step_printed
