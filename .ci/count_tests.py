"""Sum JUnit reports into one line. Fails if a test failed or none passed."""

import sys
from collections import Counter
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    # CTest reports a suite that it could not start as "notrun", with a <skipped> inside.
    if case.get("status") == "notrun" or any(child.tag in ("failure", "error") for child in case):
        return "failed"
    return "passed" if case.find("skipped") is None else "skipped"


def main() -> int:
    counts = Counter(
        outcome(case) for path in sys.argv[1:] for case in ElementTree.parse(path).iter("testcase")
    )
    if counts["skipped"]:
        print(f"{counts['skipped']} skipped")
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    return 0 if counts["passed"] and not counts["failed"] else 1


if __name__ == "__main__":
    sys.exit(main())
