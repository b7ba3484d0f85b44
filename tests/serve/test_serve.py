# SPDX-License-Identifier: MIT
"""pgstall serve, against a real Prometheus on loopback."""

import contextlib
import json
import os
import re
import signal
import socket
import urllib.error
import urllib.parse
import urllib.request

import pytest

from tests.harness import BUILD, CACHE, TOP, Cluster, run, scratch, spawn, stop, wait_until
from tests.trace.stage import Stage
from tests.trace.tracer import UNGUARDED, Trace, default_environment, refusal, rows_named

PROMETHEUS = CACHE / "prometheus/usr/bin"
ALERTS = TOP / "user/dist/monitoring/alerts.yml"
pytestmark = pytest.mark.usefixtures("root")
fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


@pytest.fixture
def promtool():
    if not PROMETHEUS.exists():
        pytest.skip(f"no {PROMETHEUS}: run `sudo make test` on Debian 12")
    return PROMETHEUS / "promtool"


class Exporter:
    def __init__(self, *arguments):
        self.log = scratch("serve") / "errors"
        with open(self.log, "w") as errors:
            self.process = spawn([BUILD / "pgstall", "serve", "--listen", "127.0.0.1:0",
                                  *arguments], stderr=errors, env=default_environment())
        self.port = int(wait_until(lambda: re.search(r"serving http://127.0.0.1:(\d+)/",
                                                     self.log.read_text()), "the exporter")[1])

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            self.process.send_signal(signal.SIGTERM)
            assert failure or self.process.wait(30) == 0
        finally:
            stop(self.process)

    def page(self, path="/metrics"):
        return fetch(f"http://127.0.0.1:{self.port}{path}", timeout=10).read().decode()

    def samples(self):
        lines = (line.rpartition(" ") for line in self.page().splitlines() if line[0] != "#")
        return {series: float(value) for series, _, value in lines}

    def await_value(self, series, wanted):
        wait_until(lambda: wanted(self.samples().get(series, 0)), series, period=0.05)

    def await_fresh_page(self):
        before = self.samples()["pgstall_traced_seconds_total"]
        self.await_value("pgstall_traced_seconds_total", lambda now: now > before + 1.5)


@contextlib.contextmanager
def prometheus(exporter):
    """Yields a function that runs an instant query."""
    folder = scratch("prometheus")
    (folder / "config.yml").write_text(json.dumps({
        "global": {"scrape_interval": "500ms", "scrape_timeout": "500ms"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "pgstall",
                            "static_configs": [{"targets": [f"127.0.0.1:{exporter.port}"]}]}]}))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = "127.0.0.1:%d" % probe.getsockname()[1]

    def query(expression):
        url = f"http://{address}/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        with contextlib.suppress(ConnectionError, urllib.error.URLError):
            found = json.load(fetch(url, timeout=10))["data"]["result"]
            return [float(series["value"][1]) for series in found]

    with open(folder / "log", "w") as log:
        server = spawn([PROMETHEUS / "prometheus", f"--config.file={folder}/config.yml",
                        f"--storage.tsdb.path={folder}/data", f"--web.listen-address={address}"],
                       stdout=log, stderr=log)
    try:
        yield query
    finally:
        stop(server)


def test_promtool_accepts_the_rules_and_they_fire(promtool):
    assert "10 rules found" in run([promtool, "check", "rules", ALERTS]).stdout
    lock = '{instance="db",kind="lwlock",name="%s"}'
    cases = scratch("rules") / "cases.yml"
    cases.write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [{
        "interval": "15s",
        "input_series": [{"series": series, "values": values} for series, values in {
            'pgstall_backend_cpu_seconds_total{instance="db"}': "0+60x60",
            "pgstall_lock_wait_seconds_sum" + lock % "WALWrite": "0+150x60",
            "pgstall_lock_wait_seconds_count" + lock % "WALWrite": "0+9000x60",
            "pgstall_lock_waiters" + lock % "WALWrite": "10+0x60",
            "pgstall_lock_wait_seconds_sum" + lock % "XidGen": "0+20x60",
            'pgstall_guard_level{instance="db"}': "2+0x80",
            "pgstall_lock_waiters" + lock % "ProcArray": "3+0x60"}.items()],
        "promql_expr_test": [{
            "expr": 'count by (alertname, name) (ALERTS{alertstate="firing"})', "eval_time": "10m",
            "exp_samples": [
                {"labels": '{alertname="PostgresLockContention",name="WALWrite"}', "value": 1},
                {"labels": '{alertname="PostgresLockStuck",name="ProcArray"}', "value": 1}]}, {
            "expr": 'count(ALERTS{alertstate="firing",alertname="PgstallWithoutHolders"})',
            "eval_time": "16m", "exp_samples": [{"labels": "{}", "value": 1}]}]}]}))
    assert "SUCCESS" in run([promtool, "test", "rules", cases]).stdout


def test_the_guard_and_the_cost_are_exported(build):
    with Stage(build) as stage, Exporter("-p", stage.pid, "--max-overhead", "0.001") as exporter:
        exporter.await_value("pgstall_guard_level", lambda level: level == 2)
        seen = stage.contend(stage.lock("lwlock"))
        lock = 'kind="lwlock",name="known_waits"'
        series = f'pgstall_lock_holder_seconds_total{{{lock},state="sleeping"}}'
        exporter.await_value(series, bool)
        samples = exporter.samples()
    waited = samples[f"pgstall_lock_wait_seconds_sum{{{lock}}}"]
    assert 0.02 <= waited <= seen.wall_ns / 1e9 and samples[series] <= waited
    assert samples[f"pgstall_lock_unexamined_seconds_total{{{lock}}}"] == 0
    assert samples["pgstall_overhead_budget_ratio"] == pytest.approx(1e-5)
    assert 0 < samples['pgstall_overhead_seconds_total{part="tracer"}'] < samples[
        "process_cpu_seconds_total"]
    assert samples["pgstall_overhead_base_seconds_total"] >= samples["pgstall_traced_seconds_total"]


def test_prometheus_agrees_with_a_trace_and_fills_the_dashboard(build, promtool):
    panels = json.loads((TOP / "user/dist/monitoring/grafana.json").read_text())["panels"]
    expressions = [target["expr"].replace("$instance", ".*").replace("$__rate_interval", "1m")
                   for panel in panels for target in panel["targets"]]
    with Cluster(build) as cluster:
        cluster.prepare("wal-write")
        # Some panels show holders and hot sampling.
        with Exporter("-p", cluster.pid, *UNGUARDED) as exporter, prometheus(exporter) as query:
            exporter.await_value("pgstall_attached", bool)
            with Trace(cluster, "--by", "class", "--hot", "off") as trace:
                with cluster.load("wal-write", 16), cluster.load("wal-insert-spin", 4):
                    wait_until(lambda: all(map(query, expressions)), "every panel", period=0.5)
                cluster.await_pgbench_exit()
            exporter.await_fresh_page()
            [row] = rows_named(trace.report, "WALWrite")
            selector = '{kind="lwlock",name="WALWrite"}'
            waits = exporter.samples()["pgstall_lock_wait_seconds_count" + selector]
            assert waits == pytest.approx(row["waits"], rel=0.01) and waits > 100
            wait_until(lambda: query("pgstall_lock_wait_seconds_count" + selector) >= [waits],
                       "a scrape", period=0.1)
            [p99] = query(f"histogram_quantile(0.99, pgstall_lock_wait_seconds_bucket{selector})")
            assert 0.5 <= p99 * 1e9 / row["p99_ns"] <= 2
            page = scratch("page") / "metrics"
            page.write_text(exporter.page())
    with open(page) as metrics:
        assert not run([promtool, "check", "metrics"], stdin=metrics).stderr
    assert not re.search(r'pid=|0x|\+\d+"', page.read_text())
    if trace.report["counters"]["stalled_cycles"] is None:
        assert "pgstall_lock_stalled_cycles_total{" not in page.read_text()


def test_it_follows_a_restart_and_an_upgrade_without_going_backwards(build):
    count = 'pgstall_lock_wait_seconds_count{kind="lwlock",name="known_waits"}'
    with Stage(build) as stage, Exporter("-p", stage.pid) as exporter:
        exporter.await_value("pgstall_attached", bool)
        stage.contend(stage.lock("lwlock"))
        exporter.await_value(count, lambda waits: waits == 1)
        before = exporter.samples()

        stage.stop()
        exporter.await_value("pgstall_attached", lambda attached: not attached)
        wait_until(lambda: "not attached" in exporter.log.read_text(), "the reason")
        # As a package manager does it: a new file under the old name.
        upgraded = build.postgres.with_suffix(".new")
        run(["cp", "-p", build.postgres, upgraded])
        upgraded.replace(build.postgres)
        stage.start()
        exporter.await_value("pgstall_attaches_total", lambda attaches: attaches == 2)
        stage.holder, stage.waiter = stage.session(), stage.session()
        stage.contend(stage.lock("lwlock"))
        exporter.await_value(count, lambda waits: waits == 2)
        after = exporter.samples()
    assert [one["pgstall_server_restarts_total"] for one in (before, after)] == [0, 1]
    assert before["pgstall_gap_seconds_total"] == 0 < after["pgstall_gap_seconds_total"]
    counters = [series for series in before if re.match(r"\w+_(total|sum|count|bucket)\b", series)]
    assert len(counters) > 40 and all(after[series] >= before[series] for series in counters)


def test_it_waits_for_a_server_and_no_client_can_stall_it(build):
    with Cluster(build) as cluster, contextlib.ExitStack() as clients:
        cluster.stop()
        with Exporter("-D", cluster.data_dir, "--hot", "off") as exporter:
            assert exporter.samples()["pgstall_attached"] == 0
            for request in [b"", b"GET /metr", b"\0\xff" * 999, b"GET /metrics HTTP/1.1\r\n" * 9,
                            b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n" * 200] * 4:
                client = socket.create_connection(("127.0.0.1", exporter.port))
                clients.enter_context(client).sendall(request)
            cluster.start()
            exporter.await_value("pgstall_traced_seconds_total", bool)
            with pytest.raises(urllib.error.HTTPError, match="404"):
                exporter.page("/")
            assert "choose another" in refusal("serve", "-p", cluster.pid, "--listen",
                                               f"127.0.0.1:{exporter.port}", status=1)


@pytest.mark.parametrize("request_start", [b"", b"GET /metrics HTTP/1.1\r\nX: "])
def test_slow_clients_from_its_own_address_block_no_scrape(request_start):
    with Exporter("-D", scratch("none")) as exporter, contextlib.ExitStack() as stack:
        clients = []
        for count in 64, 256, 600:
            while len(clients) < count:
                clients.append(stack.enter_context(
                    socket.create_connection(("127.0.0.1", exporter.port))))
                clients[-1].sendall(request_start)
            assert exporter.samples()["pgstall_attached"] == 0
        # The newest is still served, so no time-out has made the room.
        clients[-1].sendall(b"GET /metrics HTTP/1.1\r\nX: \r\n\r\n"[len(request_start):])
        assert clients[-1].recv(12) == b"HTTP/1.1 200"
        assert len(os.listdir(f"/proc/{exporter.process.pid}/fd")) < 256 + 16


@pytest.mark.parametrize("listen", ["", "nowhere", "127.0.0.1", ":65536", "127.0.0.1:-1"])
def test_a_bad_address_is_refused(listen):
    assert "127.0.0.1:9753" in refusal("serve", "-D", scratch("none"), "--listen", listen)
