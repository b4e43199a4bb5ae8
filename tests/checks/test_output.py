"""Reading findings from what a tool has printed."""

from lspfleet.base.home import Home
from lspfleet.checks.output import findings_in
from lspfleet.config.settings import ConfigFile
from support.sandbox import write

CHECK_YAML = """\
while parsing a flow sequence
  in "a.yaml", line 1, column 4
expected ',' or ']', but got ':'
  in "a.yaml", line 2, column 2
mapping values are not allowed here
  in "b.yaml", line 5, column 3
"""


def test_a_finding_may_have_its_place_below_its_message(tmp_path):
    tool = ConfigFile(Home(str(tmp_path / "fleet"))).config.settings.tools["check-yaml"]
    write(tmp_path / "a.yaml", "")
    write(tmp_path / "b.yaml", "")
    top = str(tmp_path)
    assert [
        (each.name, each.line, each.message) for each in findings_in(CHECK_YAML, tool, top, top, top)
    ] == [
        ("a.yaml", 2, "expected ',' or ']', but got ':'"),
        ("b.yaml", 5, "mapping values are not allowed here"),
    ]
