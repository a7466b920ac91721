import json

import pytest

from tests.support import real_model


@pytest.mark.realmodel
@pytest.mark.timeout(900)
def test_a_real_model_makes_a_real_call(dus):
    dus.use("*")
    dus.write("a.txt", "The password is marmalade.\n")
    with real_model(8192) as url:
        dus.env["DUSCODE_LOCAL_SERVERS"] = f"{url}/v1"
        dus.configure(maxOutput=80, maxTurns=2)
        for _ in range(8):  # a model this small does not call a tool every time
            output, _ = dus.spawn("run", "--json", "Use the read_file tool to read the file a.txt").communicate()
            results = [event for event in map(json.loads, output.splitlines()) if event["type"] == "call.ended"]
            if any("marmalade" in result["text"] for result in results):
                return
    pytest.fail(f"The model never read the file:\n{output}")
