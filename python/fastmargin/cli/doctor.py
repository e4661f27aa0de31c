"""Show what this installation can use, run its self-checks, and say how to get what is missing."""

import argparse
import dataclasses
import json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object, not a table")


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.bench.doctor import Finding, examine

    findings: list[Finding] = []
    for found in examine():
        if not arguments.json:
            if not findings or found.section != findings[-1].section:
                print(found.section)
            status = {"info": "", "failed": "FAILED"}.get(found.status, found.status)
            print(f"  {found.name:19} {status:8} {found.detail}".rstrip())
        findings.append(found)

    passed, failed = (sum(f.status == status for f in findings) for status in ("ok", "failed"))
    if arguments.json:
        print(json.dumps({"ok": not failed, "findings": list(map(dataclasses.asdict, findings))}))
    elif failed:
        print(f"\n{failed} of {passed + failed} self-checks FAILED.")
    else:
        print(f"\nAll {passed} self-checks passed.")
    return 1 if failed else 0
