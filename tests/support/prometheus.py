"""A real Prometheus on loopback, set up as docs/monitoring.md has it."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import yaml

from project.devtools.harness import CHECKOUT, http, wait_for
from tests.support.desk import closed_port

RULES_FILE = CHECKOUT / "project/monitoring/rules.yml"
RULES = [rule for group in yaml.safe_load(RULES_FILE.read_text())["groups"] for rule in group["rules"]]
DASHBOARD = json.loads(RULES_FILE.with_name("dashboard.json").read_text())


def program(name):
    found = shutil.which(name, path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    assert found, f"{name} is missing. It is in the package prometheus."
    return found


@contextmanager
def prometheus(folder, target, key, rules):
    """Yields a function that asks its API."""
    config = yaml.safe_load(re.search("```yaml\n(.*?)```", (CHECKOUT / "docs/monitoring.md").read_text(), re.S)[1])
    config |= {"global": {"scrape_interval": "5s", "evaluation_interval": "5s"}, "rule_files": ["rules.yml"]}
    (job,) = config["scrape_configs"]
    job["static_configs"][0]["targets"] = [urlsplit(target).netloc]
    job["authorization"]["credentials_file"] = "key"
    folder.mkdir()
    (folder / "key").write_text(key)
    (folder / "rules.yml").write_text(rules)
    (folder / "config.yml").write_text(yaml.safe_dump(config))
    address = closed_port()

    def ask(path, **query):
        reply = http("GET", f"{address}/api/v1/{path}?{urlencode(query)}")
        assert reply.status == 200, (query, reply.body)
        return reply.body["data"]

    def is_ready():
        with suppress(OSError):
            return http("GET", f"{address}/-/ready").status == 200

    options = ["--config.file=config.yml", "--storage.tsdb.path=data", "--log.level=warn"]
    listen = f"--web.listen-address={urlsplit(address).netloc}"
    with subprocess.Popen([program("prometheus"), *options, listen], cwd=folder) as process:
        try:
            wait_for(is_ready)
            yield ask
        finally:
            process.terminate()


def queries_without_data(ask):
    """Of the rules and the dashboard. A rule's thresholds become 0 or 1, so that it has data while it is quiet."""
    wait_for(lambda: ask("query", query="sum_over_time(up[5m]) >= 2")["result"], every=0.5)
    loaded = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
    assert {rule["name"]: rule["health"] for rule in loaded} == {rule["alert"]: "ok" for rule in RULES}

    queries = [re.sub(r" (==|>|<) (?=\d|clamp)", r" \1 bool ", rule["expr"]) for rule in RULES]
    queries += [each for rule in RULES for each in re.findall(r"(?:payoutdesk_\w+|\bup\b)(?:\{.*?\})?", rule["expr"])]
    queries += [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
    (partner,) = (each for each in DASHBOARD["templating"]["list"] if each["type"] == "query")
    queries.append(re.sub(r"label_values\((\w+), (\w+)\)", r'\1{\2!=""}', partner["query"]))
    filled = (each.replace("$partner", partner["allValue"]).replace("$__rate_interval", "1m") for each in queries)
    return [query for query in filled if not ask("query", query=query)["result"]]
