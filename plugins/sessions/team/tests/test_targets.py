from hypothesis import given, settings
from hypothesis import strategies as st

from duscode.diffs import unified_diff
from duscode_team.seat import Target
from duscode_team.symbols import touches

LINES = st.lists(st.sampled_from(["a", "b", "-- a/x", "++ b/x", "@@ -1 +1 @@", ""]), max_size=12)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(LINES, LINES)
def test_lines_that_a_diff_does_not_touch_survive_in_order(old, new):
    found = touches(unified_diff("f", "".join(f"{x}\n" for x in old), "".join(f"{x}\n" for x in new)))
    assert set(found) <= {"f"}
    removed = {touch.line for touch in found.get("f", []) if touch.text is None}
    rest = iter(new)
    assert all(line in rest for number, line in enumerate(old, 1) if number not in removed)
    assert removed <= set(range(1, len(old) + 1))


TARGETS = st.builds(
    Target, st.sampled_from(["a", "a/b", "ab", "."]), st.sampled_from(["", "?", "-", "C", "C.f", "*.f"])
)


@settings(derandomize=True, deadline=None)
@given(TARGETS, TARGETS)
def test_clashing_is_mutual(one, other):
    assert one.clashes(other) == other.clashes(one)
