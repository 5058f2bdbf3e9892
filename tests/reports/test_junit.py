"""JUnit as GitLab reads it: only the first test case of a name counts, and only the body of a problem shows."""

from xml.etree import ElementTree

from msgspec.structs import replace

import armnnc
from tests.support.command import command, relu_model, saved
from tools.onnx_maker import OnnxMaker


def as_gitlab_reads(path):
    shown = {}
    for case in ElementTree.parse(path).iter("testcase"):
        problems = [each for each in case if each.tag in ("failure", "error", "skipped")]
        shown.setdefault(case.attrib["name"], "".join(each.text for each in problems))
    return shown


def test_a_failure_shows_with_its_reason_though_its_tensor_has_the_commands_name(tmp_path):
    m = OnnxMaker()
    source = saved(tmp_path, m.pack(m.op("Erf", m.input("x", (4, 64)), out="convert")))
    reports = [f"--report={tmp_path}/r.{suffix}" for suffix in ("xml", "json")]
    command("convert", source, "-o", tmp_path / "m.armnn", "--atol", 0, "--rtol", 0, *reports, status=1)
    (report,), shown = armnnc.read_reports(tmp_path / "r.json"), as_gitlab_reads(tmp_path / "r.xml")
    assert list(shown) == ["convert", "convert (repeat 1)"]
    assert report.reason in shown["convert"]
    assert report.tensors[0].problem in shown["convert (repeat 1)"]


def test_every_case_of_a_batch_is_kept(tmp_path):
    report = armnnc.convert(saved(tmp_path, relu_model()), tmp_path / "m.armnn")
    # These two names look the same once the first is escaped.
    report.tensors = [replace(report.tensors[0], name=name) for name in ("a\n", "a\\n")]
    refused = armnnc.check(saved(tmp_path, relu_model(shape=(1, "width")), "other"))
    armnnc.write_report([report, report, refused], tmp_path / "r.xml")
    shown = as_gitlab_reads(tmp_path / "r.xml")
    assert len(shown) == 7
    assert "open dimensions" in shown[f"{tmp_path}/other: check"]
