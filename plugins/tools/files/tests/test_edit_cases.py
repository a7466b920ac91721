import json
from base64 import b64decode

import pytest

from tests.support import shared

CASES = [json.loads(line) for line in shared("cases/edits.jsonl").read_bytes().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['id']}-{case['kind']}")
def test_edit(dus, case):
    dus.use("files")
    file = dus.write("file", b64decode(case["before_b64"]))
    result = dus.call("edit_file", path="file", old_text=case["old_text"], new_text=case["new_text"])
    assert result.status == ("error" if case.get("refuse") else "ok"), result.text
    assert file.read_bytes() == b64decode(case.get("after_b64", case["before_b64"]))
