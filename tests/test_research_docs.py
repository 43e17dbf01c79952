"""The manual's pages on research, followed as their reader would."""

import re
from datetime import UTC, datetime, timedelta

import openpyxl

from pipeline.simulator import Scenario
from tests.manual import ROOT, blocks, follow, page


def test_the_how_to_leads_from_a_list_to_a_workbook_and_to_what_changed(tmp_path):
    """A month passes between the page's last two steps, so the earlier steps are run for the month before."""
    earlier, heading, later = page("howto-research.md").partition("## 7. A month later")
    last_month = datetime.now(UTC).date() - timedelta(40)
    earlier = re.sub(r"(?m)^citewell run .*", rf"\g<0> --date {last_month}", earlier)
    assert heading
    assert re.search(r"headquarters +5 +0 +0", follow(earlier, tmp_path))

    names, *rows = openpyxl.load_workbook(tmp_path / "firms/firms.xlsx").worksheets[0].values
    first = dict(zip(names, rows[0], strict=True))
    assert (len(rows), first["company"], "needs_review" in first) == (5, "Airbus", True)
    assert first["founded_quote"] == f"It was founded in {first['founded']:d}."
    assert ".example" in first["founded_sources"]

    printed = follow(later, tmp_path / "firms", Scenario(days_ahead=90))
    assert re.search(r'employees: \d+ -> \d+\n +"Its number of employees is [\d,]+\."\n +Source: \w+\.example', printed)


def test_the_example_job_fills_every_column_and_the_page_describes_its_views(world):
    result = world.run(ROOT / "configs/research.toml")
    assert [name for name, counts in result.summary.findings.items() if not counts["sourced"]] == []
    text = page("findings.md")
    assert world.sql(blocks(text, "sql")[0])[0][1] > 1000
    for name in ("findings", "finding_cells", "reviews", "finding_runs", "finding_changes"):
        assert [column for column, *_ in world.sql(f"DESCRIBE {name}") if f"`{column}`" not in text] == []
