"""The four report formats, and names from a model as text in all of them."""

import hashlib
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import armnnc
from tests.support.command import TFLITE_INT8, command, on_terminal, relu_model, saved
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
