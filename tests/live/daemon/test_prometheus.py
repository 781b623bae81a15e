"""The metrics server, and a real Prometheus with the shipped rules, in namespaces of their own."""

import contextlib
import json
import os
import pathlib
import signal
import time
import urllib.parse

import pytest

from attaching import OWN_PID_NAMESPACE
from daemons import Daemon, command_of, daemon_on_own_host, own_host, start_controlled_job
from fleet_tools import DEPLOY, ClickHouse, rows_of, tool, with_deployed_capabilities
from harness import SANITIZED, WORKLOADS, needs_root, python, run, wait_until

pytestmark = [needs_root, pytest.mark.parallel]

PORT = 19464
ADDRESS = f"127.0.0.1:{PORT}"
PROMETHEUS = "127.0.0.1:9090"
STALL_S = 20
REQUEST_S = 0.4  # during the stall; a batch takes four requests
JOB = WORKLOADS / "torch_changing.py"
HIGH_PRIORITY = ["nice", "-n", "-15"]  # keeps the job healthy beside other tests
CLIENT = f"""
import socket
def connect():
    return socket.create_connection(("127.0.0.1", {PORT}), timeout=60)
def answer(connection):
    try:
        return connection.makefile("rb").readline()[9:12].decode() or "closed"
    except ConnectionError:
        return "closed"
def ask(request):
    connection = connect()
    connection.sendall(request)
    return answer(connection)
def get(path):
    return ask(b"GET " + path + b" HTTP/1.1\\r\\n\\r\\n")
"""


def client(daemon, source):
    return daemon.host.run(*python(CLIENT + source)).stdout.split()


def server_of(daemon):
    def servers():
        return [
            pid
            for pid in daemon.processes()
            if b"serve-metrics" in pathlib.Path(f"/proc/{pid}/cmdline").read_bytes()
        ]

    assert client(daemon, "print(get(b'/healthz'))") == ["200"]
    (pid,) = servers()
    return pid


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    directory = tmp_path_factory.mktemp("daemon")
    with daemon_on_own_host(directory, "--metrics", PORT, binary=SANITIZED) as started:
        yield started
    assert "Sanitizer" not in started.log


def test_the_server_has_no_privileges(daemon):
    status = pathlib.Path(f"/proc/{server_of(daemon)}/status").read_text()
    fields = {line.split(":")[0]: line.split()[1:] for line in status.splitlines()}
    assert "0" not in fields["Uid"] + fields["Gid"] + fields["Groups"]
    assert int(fields["CapPrm"][0], 16) == 0 and fields["NoNewPrivs"] == ["1"]


def test_bad_requests_are_refused(daemon):
    before = server_of(daemon)
    answers = client(
        daemon,
        r"""
print(get(b"/"), get(b"/metrics?name=x"), ask(b"\xff\0 garbage\r\n\r\n"))
print(ask(b"POST /metrics HTTP/1.1\r\nContent-Length: 0\r\n\r\n"))
print(ask(b"GET /metrics HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n"))
print(ask(b"GET /metrics HTTP/1.1\r\nCookie: " + b"x" * 9000 + b"\r\n\r\n"))
for _ in range(20):
    with connect() as impatient:
        impatient.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
print(get(b"/metrics"))
""",
    )
    assert answers == ["404", "200", "400", "501", "413", "400", "200"]
    assert server_of(daemon) == before


def test_idle_connections_do_not_block_a_scrape(daemon):
    before = server_of(daemon)
    source = """
import select
idle = [connect() for _ in range(300)]
print(get(b"/metrics"), len(idle) - len(select.select(idle, [], [], 0)[0]))
"""
    status, still_open = client(daemon, source)
    assert status == "200" and int(still_open) <= 64
    assert server_of(daemon) == before


def test_a_server_that_dies_is_replaced(daemon):
    before = server_of(daemon)
    os.kill(before, signal.SIGKILL)
    daemon.await_log("the metrics server ended with signal 9")
    assert server_of(daemon) != before


@pytest.mark.thorough
def test_a_daemon_that_is_stuck_is_not_healthy(daemon):
    server_of(daemon)
    daemon.signal(signal.SIGSTOP)
    try:
        source = """
waiting = [connect() for _ in range(40)]
for connection in waiting:
    connection.sendall(b"GET /healthz HTTP/1.1\\r\\n\\r\\n")
print(*map(answer, waiting))
"""
        assert client(daemon, source) == ["503"] * 40
    finally:
        daemon.signal(signal.SIGCONT)
        daemon.process.send_signal(signal.SIGCONT)  # nsenter stops when its child does
    server_of(daemon)


@pytest.mark.thorough
def test_a_stuck_monitor_fails_both_health_checks(daemon):
    (monitor,) = (pid for pid in daemon.processes() if "\0collect" in command_of(pid))
    assert daemon.status("/livez") == 200
    os.kill(monitor, signal.SIGSTOP)
    try:
        wait_until(lambda: daemon.status("/healthz") == 503, 0.5)
        assert daemon.status("/livez") == 503
    finally:
        os.kill(monitor, signal.SIGCONT)
    wait_until(lambda: daemon.status("/healthz") == 200, 0.5)


class Prometheus:
    def __init__(self, host, directory, targets):
        self.host = host
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(DEPLOY / "alerts.yml")],
            "scrape_configs": [{"job_name": "hosts", "static_configs": [{"targets": targets}]}],
        }
        (directory / "prometheus.yml").write_text(json.dumps(settings))
        host.start(
            tool("prometheus"),
            f"--config.file={directory}/prometheus.yml",
            f"--storage.tsdb.path={directory}/samples",
            f"--web.listen-address={PROMETHEUS}",
            "--log.level=warn",
        )

    def get(self, path):
        return json.loads(self.host.get(PROMETHEUS, f"/api/v1/{path}"))["data"]

    def values(self, query, label="instance"):
        found = self.get("query?" + urllib.parse.urlencode({"query": query}))["result"]
        return {series["metric"].get(label): float(series["value"][1]) for series in found}

    def alerts(self, cause):
        """Returns the firing alerts, ignoring other causes, which a busy machine may raise."""
        alerts = [alert for alert in self.get("alerts")["alerts"] if alert["state"] == "firing"]
        return [alert for alert in alerts if alert["labels"].get("cause", cause) == cause]

    def health_of_rules(self):
        return {rule["health"] for group in self.get("rules")["groups"] for rule in group["rules"]}


def line_of(text):
    lines = JOB.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_a_network_stall_is_explained_and_raises_the_alert(tmp_path):
    """Uses the default settings, the shipped rules, and only the capabilities that are deployed."""
    confined = with_deployed_capabilities()
    targets = [f"127.0.0.1:{PORT + number}" for number in range(3)]
    with own_host() as host:
        prometheus = Prometheus(host, tmp_path, targets)
        daemon = Daemon(
            host, tmp_path / "busy", "--metrics", ADDRESS, prefix=[*HIGH_PRIORITY, *confined]
        )
        for number in 1, 2:  # these daemons stand for other hosts, and cannot see the job
            options = "--metrics", targets[number], "--socket", f"/run/other{number}.sock"
            Daemon(host, tmp_path / f"other{number}", *options, prefix=OWN_PID_NAMESPACE)
        job = start_controlled_job(host, JOB, prefix=HIGH_PRIORITY)
        healthy = daemon.await_run("new_job")
        wait_until(lambda: prometheus.values("stallplane_jobs") == {ADDRESS: 1}, 0.5)
        wait_until(lambda: prometheus.values("stallplane_watching") == dict.fromkeys(targets, 1), 1)
        assert prometheus.alerts("network") == []

        print(REQUEST_S, file=job.stdin, flush=True)
        time.sleep(STALL_S)
        print("fast", file=job.stdin, flush=True)
        stalled = daemon.await_run("slow_step")
        wait_until(lambda: prometheus.alerts("network"), 0.5)
        (alert,) = prometheus.alerts("network")
        steps = daemon.metric("step_duration_seconds_count")
        daemon.await_metric("step_duration_seconds_count", steps + 30)
        job.stdin.close()
        wait_until(lambda: prometheus.values("stallplane_jobs") == {ADDRESS: 0}, 0.5)
        lost_s = prometheus.values("stallplane_stall_seconds_total", "cause")
        run(tool("promtool"), "check", "metrics", input=host.get(ADDRESS, "/metrics"))
        assert prometheus.health_of_rules() == {"ok"}
        daemon.stop()

    assert "network" not in [finding["cause"] for finding in healthy.report["findings"]]
    finding = stalled.report["findings"][0]
    evidence = "\n".join(finding["evidence"])
    place = f"fetch_object ({JOB.name}:{line_of('getresponse')})"
    assert finding["cause"] == "network" and job.peer in evidence and place in evidence
    verdict = " ".join((stalled.logdir / "verdict.txt").read_text().split())
    assert job.peer in verdict and place in verdict
    labels = [alert["labels"][key] for key in ("alertname", "instance", "job_name")]
    assert labels == ["StallplaneJobStalled", ADDRESS, JOB.name]
    assert f"{JOB.name} on {ADDRESS} lost " in alert["annotations"]["summary"]
    assert STALL_S / 2 < lost_s["network"] < 1.1 * STALL_S

    with contextlib.closing(ClickHouse(tmp_path)) as database:
        database.load(rows_of(*daemon.state.glob("runs/*")))
        causes = {row["cause"]: row for row in database.ask("time_lost_by_cause", 1)}
        (counts,) = database.query(
            "SELECT count() AS rows, uniqExact(start_ns) AS steps, countIf(in_verdict) AS judged "
            f"FROM stallplane.steps FINAL WHERE job = '{JOB.name}'"
        )
    assert causes["network"]["worst_evidence"] == finding["evidence"]
    assert counts["rows"] == counts["steps"] > counts["judged"] > 0
