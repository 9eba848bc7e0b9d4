"""Generated requests against the OpenAPI document."""

import json
import os
import subprocess
import sys
from pathlib import Path

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis_finds_no_server_error(site):
    site.write("go")
    sealed = site.run("assess", "app")["id"]
    # Real names, beside the generated ones, take it past the first refusal.
    site.write(
        "schemathesis.toml",
        f"""[dictionaries]
        ids.values = {json.dumps([sealed, "latest"])}
        repositories.values = ["app", "slow"]
        [parameters]
        "path.id" = {{dictionary = "ids", probability = 0.7}}
        "body.repository" = {{dictionary = "repositories", probability = 0.7}}
        """,
    )
    options = [
        "--checks",
        CHECKS,
        "--seed",
        "1",
        "--max-examples",
        os.environ.get("EXAMPLES", "15"),
    ]
    # An event stream has no end while its assessment is open.
    options += [
        "--exclude-operation-id",
        "FollowEvents",
        "--header",
        f"Authorization: Bearer {site.token}",
    ]
    program = Path(sys.executable).with_name("schemathesis")
    subprocess.run(
        [program, "run", f"{site.url}/v1/openapi.json", *options], cwd=site.folder, check=True
    )
