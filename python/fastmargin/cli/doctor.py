"""Show what this installation can use, run its self-checks, and say how to get what is missing."""

import argparse
import dataclasses

from fastmargin.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.bench.doctor import Finding, examine

    findings: list[Finding] = []
    for found in examine():
        if not arguments.json:
            if not findings or found.section != findings[-1].section:
                common.say(found.section)
            status = {"info": "", "failed": "FAILED"}.get(found.status, found.status)
            common.say(f"  {found.name:19} {status:8} {found.detail}".rstrip())
        findings.append(found)

    passed, failed = (sum(f.status == status for f in findings) for status in ("ok", "failed"))
    record = {"ok": not failed, "findings": list(map(dataclasses.asdict, findings))}
    count = f"{failed} of {passed + failed} self-checks FAILED."
    common.show(
        arguments, record, f"\n{count}" if failed else f"\nAll {passed} self-checks passed."
    )
    return 1 if failed else 0
