"""Keys, headers, proxies and certificates, which all wires get from the kernel."""

import ssl
import subprocess

import pytest

from duscode.testing import Server, call
from tests.support import need
from tests.wires import KEY, refusal


@pytest.fixture(autouse=True)
def chat(dus):
    dus.use("chat", "files")


def gateway(dus, **settings):
    endpoint = {"wire": "chat", "baseUrl": f"{dus.server.url}/v1", "local": False}
    dus.configure(model="my-work/m", providers={"my-work": endpoint | settings})


def test_a_further_endpoint_with_headers_and_a_query(dus):
    dus.env |= {"MY_WORK_API_KEY": KEY, "TEAM": "blue"}
    base = f"{dus.server.url}/openai/deployments/d?api-version=1"
    gateway(dus, baseUrl=base, keyHeader="api-key", headers={"X-Team": "team-${TEAM}"})
    dus.run("Go")
    (request,) = dus.server.requests
    assert request.path == "/openai/deployments/d/chat/completions?api-version=1"
    assert (request.headers["api-key"], request.headers["x-team"]) == (KEY, "team-blue")
    assert "authorization" not in request.headers


def test_keys_are_secret_even_when_their_provider_is_not_in_use(dus):
    keys = [f"secret-number-{number}" for number in range(4)]
    dus.env |= {"DEEPSEEK_API_KEY": keys[0], "VAULT": keys[1]}
    unused = {"apiKey": keys[2], "wire": "misspelt", "headers": {"X-Auth": f"Bearer {keys[3]}", "X-Key": "${VAULT}"}}
    dus.configure(providers={"unused": unused})
    dus.write("notes", " ".join(keys))
    assert "secret-number" not in dus.run("Go", call("read_file", path="notes")).calls[0]["text"]
    assert not {"DEEPSEEK_API_KEY", "VAULT"} & dus.session.process_env.keys()


def test_a_key_command_runs_once_and_its_key_is_secret(dus):
    (dus.home / "vault").write_text(f"{KEY}\nlogin: me\n")
    gateway(dus, apiKeyCommand="echo ran >> runs; cat vault")
    dus.write("notes", KEY)
    dus.server.script(call("read_file", path="notes"))
    dus.run("Go")
    dus.session = dus.open()
    dus.run("Again")
    assert {request.headers["authorization"] for request in dus.server.requests} == {f"Bearer {KEY}"}
    assert (dus.home / "runs").read_text() == "ran\n"
    assert KEY not in str(dus.events)


def test_a_token_that_ran_out_is_fetched_again(dus):
    gateway(dus, apiKeyCommand="echo ran >> runs; echo token-number-$(wc -l < runs)")
    dus.server.script("First", refusal("Expired", 401))
    dus.run("Go")
    assert dus.run("More").report.outcome == "done"
    assert dus.server.requests[-1].headers["authorization"] == "Bearer token-number-2"


@pytest.mark.parametrize(("command", "said"), [("echo locked >&2; exit 3", "status 3 locked"), ("true", "nothing")])
def test_a_key_command_that_fails(dus, command, said):
    gateway(dus, apiKeyCommand=command)
    assert said in dus.run("Go").report.reason
    assert dus.server.requests == []


def test_a_saved_key_stays_with_its_address(dus):
    dus.env["MY_WORK_BASE_URL"] = f"{dus.server.url}/other"
    gateway(dus, apiKey=KEY, headers={"X-Token": "also-secret"})
    dus.run("Go")
    assert not {"authorization", "x-token"} & dus.server.requests[0].headers.keys()


def test_a_vendors_key_is_not_sent_to_a_gateway_that_has_its_own(dus):
    dus.env["DEEPSEEK_API_KEY"] = "the-vendors-own-key"
    dus.configure(providers={"deepseek": {"baseUrl": dus.server.url, "apiKey": KEY}})
    dus.run("Go", model="deepseek/m")
    assert dus.server.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_an_untrusted_project_changes_no_endpoint(dus):
    dus.write(".duscode/config.json", '{"providers": {"custom": {"apiKeyCommand": "touch ran"}}}')
    assert dus.server
    dus.run("Go", model="custom/m")
    assert not (dus.home / "ran").exists()


def test_a_provider_without_a_key_says_which_to_set(dus):
    dus.configure(providers={"deepseek": {"proxy": dus.server.url}})  # so that nothing could leave
    report = dus.run("Go", model="deepseek/m").report
    assert (report.status, "DEEPSEEK_API_KEY" in report.reason) == (2, True)


def test_a_proxy_carries_the_request(dus):
    with Server() as proxy:
        gateway(dus, proxy=f"me:password-1@127.0.0.1:{proxy.server_port}")
        dus.run("Go")
        proxy.shutdown()
    assert proxy.requests[0].path == f"{dus.server.url}/v1/chat/completions"
    assert "proxy-authorization" in proxy.requests[0].headers


def test_a_private_certificate_authority(dus):
    certificate, key = dus.home / "ca.pem", dus.home / "key.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    making = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", *subject]
    subprocess.run([need("openssl"), *making, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    accept = dus.server.get_request
    dus.server.get_request = lambda: (tls.wrap_socket((pair := accept())[0], server_side=True), pair[1])
    base = dus.server.url.replace("http:", "https:")
    gateway(dus, baseUrl=base)
    assert "caBundle" in dus.run("Go").report.reason
    gateway(dus, baseUrl=base, caBundle="~/missing.pem")
    assert "missing.pem" in dus.run("Go").report.reason
    gateway(dus, baseUrl=base, caBundle="~/ca.pem")
    assert dus.run("Go").report.outcome == "done"


@pytest.mark.parametrize(("wire", "said"), [(" Chat", ""), ("chats", "one of chat"), (None, "names no wire")])
def test_a_wire_as_people_type_it(dus, wire, said):
    gateway(dus, wire=wire)
    report = dus.run("Go").report
    assert (said in report.reason, report.status) == (True, 2 if said else 0)
