import re
from functools import partial

from tests.conformance.cases import (
    REFUSED,
    node_cases,
    outcome,
    through_interpreter,
    through_type_rules,
)

MAY_BE_REFUSED = {
    "test_scan_sum": "batched form of opset 8",
}


def faults(run, also_refused=None):
    allowed = MAY_BE_REFUSED | (also_refused or {})
    for case in node_cases():
        try:
            kind, reason = outcome(case, run)
        except AssertionError as error:
            yield f"{case.name} is wrong: {error}"
            continue
        excuses = (why for pattern, why in allowed.items() if re.fullmatch(pattern, case.name))
        if kind == REFUSED and not any(why in reason for why in excuses):
            yield f"{case.name} is refused: {reason}"


def test_the_cases_are_all_there():
    assert len(node_cases()) >= 2228


def test_the_interpreter_gives_no_wrong_answer():
    assert list(faults(through_interpreter)) == []


def test_type_rules_hold_when_every_extent_is_a_symbol():
    # A zero point of shape [1] means "per tensor", which a symbol cannot show.
    per_tensor = {"test_quantizelinear_e(4m3fn|5m2)": "axis 1 is out of range"}
    assert list(faults(partial(through_type_rules, dynamic=True), per_tensor)) == []
