"""The four report formats, and names from a model as text in all of them."""

import hashlib
import json
import shlex
from html.parser import HTMLParser
from xml.etree import ElementTree

import onnx
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

import armnnc
from tests.support.command import ONNX, TFLITE_INT8, command, on_terminal, relu_model, saved
from tools.onnx_maker import OnnxMaker

NAME = "<script>alert(1)</script>[red]|*a*`b`\x1b[31m\n"
SHOWN = NAME.replace("\x1b", "\\x1b").replace("\n", "\\n")
FORMATS = ("json", "html", "md", "xml")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.attributes = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data.strip())


def reports(folder, *arguments, status=0):
    done = command(
        "convert",
        *arguments,
        "-o",
        folder / "m.armnn",
        *(f"--report={folder}/r.{suffix}" for suffix in FORMATS),
        status=status,
    )
    return done, *((folder / f"r.{suffix}").read_text() for suffix in FORMATS)


def test_a_passing_report(tmp_path):
    done, data, html, markdown, xml = reports(tmp_path, TFLITE_INT8, "--seed", 3, "--json")
    report = json.loads(data)
    assert json.loads(done.stdout) == report
    assert (report["format_version"], report["verdict"], report["seed"], report["options"]["target"]) == (
        1,
        "verified",
        3,
        "23.08",
    )
    assert [report[role]["sha256"] for role in ("source", "file")] == [
        hashlib.sha256(path.read_bytes()).hexdigest() for path in (TFLITE_INT8, tmp_path / "m.armnn")
    ]
    assert {"armnnc", "ai-edge-litert", "numpy"} == report["versions"].keys()
    page = Page(html)
    assert page.tags.count("svg") == 2
    assert not [value for name, value in page.attributes if name in ("src", "href") and not value.startswith("#")]
    assert markdown.startswith("## Verified")
    assert ElementTree.fromstring(xml).find("testsuite").attrib["failures"] == "0"


def test_names_stay_text(tmp_path):
    m = OnnxMaker()
    source = saved(tmp_path, m.pack(m.op("Erf", m.input(NAME + "in", (99,)), out=NAME)))
    done, data, html, markdown, xml = reports(tmp_path, source, "--atol", 0, "--rtol", 0, status=1)
    assert json.loads(data)["first_divergence"] == NAME
    page, rendered = Page(html), Page(MarkdownIt().enable("table").render(markdown))
    assert (page.tags.count("script"), SHOWN in page.texts, ("class", "first") in page.attributes) == (1, True, True)
    assert (SHOWN in rendered.texts, {"script", "em", "code"} & set(rendered.tags)) == (True, set())
    assert [
        case.attrib["name"] for case in ElementTree.fromstring(xml).iter("testcase") if case.find("failure") is not None
    ] == ["convert", SHOWN]
    assert (SHOWN in done.errors, "\x1b" in done.errors) == (True, False)
    assert SHOWN in on_terminal("inspect", source)[1]


def test_a_refusal_is_reported_too(tmp_path):
    _, data, html, markdown, xml = reports(tmp_path, saved(tmp_path, relu_model(shape=(1, "width"))), status=3)
    assert json.loads(data)["blockers"][0]["location"] == "input 'x'"
    assert all("open dimensions" in text for text in (html, markdown))
    assert ElementTree.fromstring(xml).find(".//error").attrib["type"] == "refused"


def test_a_report_of_an_unknown_version_is_refused(tmp_path):
    with pytest.raises(armnnc.InvalidModelError, match="format version 1"):
        armnnc.read_reports(saved(tmp_path, b'{"format_version": 2}'))


def test_reports_open_with_a_summary_and_list_external_weights(tmp_path):
    source, weights = tmp_path / "my model.onnx", tmp_path / "weights.bin"
    onnx.save(onnx.load(ONNX), source, save_as_external_data=True, location=weights.name, size_threshold=100)
    done, data, html, markdown, xml = reports(tmp_path, source)
    report, found = json.loads(data), armnnc.inspect(tmp_path / "m.armnn")
    summary, digest = report["summary"], hashlib.sha256(weights.read_bytes()).hexdigest()
    assert summary == {key: len(found[key]) if key == "layers" else found[key] for key in summary}
    assert summary["number_formats"]["Float32"]["multiply_accumulates"] == 3312
    assert report["external_files"] == [
        {"path": str(weights), "format": "weights", "bytes": weights.stat().st_size, "sha256": digest}
    ]
    assert shlex.split(report["command_line"]) == ["armnnc", *done.args[1:]]
    assert [digest in text and "armnnc convert" in text for text in (html, markdown, xml)] == [True] * 3
    for text, later in ((html, "Bindings"), (markdown, "| role")):
        opening = text[: text.index(later)]
        assert all(words in opening for words in ("Layers", "float32: 3,312", "File size", "Memory", "Made by"))
    assert armnnc.read_reports(tmp_path / "r.json")[0].to_dict() == report


def test_check_writes_reports(tmp_path):
    m = OnnxMaker()
    source = saved(tmp_path, m.pack(m.op("Conv", m.input("x", (1, 1, 20, 20)), m.input("w", (1, 1, 17, 17)))))
    done = command("check", source, *(f"--report={tmp_path}/r.{suffix}" for suffix in FORMATS), status=3)
    texts = [done.stdout.decode(), *((tmp_path / f"r.{suffix}").read_text() for suffix in FORMATS)]
    assert ["the weights must be constant" in text for text in texts] == [True] * 5
    assert ElementTree.fromstring(texts[-1]).find("testsuite").attrib["failures"] == "1"
    command("check", tmp_path / "gone.onnx", "--report", tmp_path / "r.json", status=4)
    assert armnnc.read_reports(tmp_path / "r.json")[0].verdict == "error"


def test_a_tensor_that_was_not_judged_is_not_shown_as_ok(tmp_path):
    report = armnnc.convert(saved(tmp_path, relu_model()), tmp_path / "m.armnn")
    report.tensors = [replace(report.tensors[0], tolerance="not judged: for a reason", status="not judged")]
    for suffix in FORMATS:
        armnnc.write_report(report, tmp_path / f"r.{suffix}")
    assert ("not judged" in (texts := Page((tmp_path / "r.html").read_text()).texts), "ok" in texts) == (True, False)
    assert "| not judged |" in (tmp_path / "r.md").read_text()
    suite = ElementTree.parse(tmp_path / "r.xml").find("testsuite")
    assert (suite.attrib["skipped"], suite.find(".//skipped").attrib["message"]) == ("1", "not judged: for a reason")
