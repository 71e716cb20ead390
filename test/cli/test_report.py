"""`inspect --html` in headless Chromium, and `inspect --dot` in Graphviz."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import onnx
import pytest

from support.browser import CHROMIUM, evaluate
from support.decoders import decoder
from support.fx_cases import CASES
from support.models import HOST_OPERATOR, ModelBuilder, deep_chain, llama, tangled_graph

ON_HOST = ("--host-ops", HOST_OPERATOR)
MARKUP = '</script><img src=x onerror="document.title=1"><!-- &amp; \\N @REPORT@ __proto__'

in_chromium = pytest.mark.skipif(not CHROMIUM, reason="chromium-headless-shell is not installed")
in_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")

# The page's faults of layout: boxes that overlap, and arrows that do not point down.
FAULTS = """
const faults = (diagram) => {
  const { spots } = layOut(diagram.boxes, () => ({ width: 100, height: 40 }));
  const overlap = (a, b) => b && a.row === b.row && b.x - a.x < (a.width + b.width) / 2;
  return spots.filter((spot, i) =>
    overlap(spot, spots[i + 1]) || spot.below.some((lower) => lower.y <= spot.y)).length;
};
const search = (text) => {
  byId("search").value = text;
  byId("search").dispatchEvent(new Event("input"));
};
const inView = (card) => {
  const { left, top, width, height } = card.getBoundingClientRect();
  return card.contains(document.elementFromPoint(left + width / 2, top + height / 2));
};
"""


def diamond(name="x"):
    b = ModelBuilder()
    product = b.linear(b.input(name, [4, 16]), 16, 16)
    model = b.finish({b.op("Add", product, b.op(HOST_OPERATOR, product)): [4, 16]})
    for node in model.graph.node:
        node.name = f"{name} {node.name}"
    return model


@pytest.fixture
def write(graphc, tmp_path):
    def run(model, option, *options):
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, tmp_path / "model.onnx")
            model = tmp_path / "model.onnx"
        written = tmp_path / f"report.{option.strip('-')}"
        assert graphc("inspect", model, option, written, *options).stdout == ""
        return written

    return run


def data_of(page):
    return json.loads(re.search(r'type="application/json">([^<]*)<', page.read_text())[1])


def test_the_page_refers_to_nothing_outside_it(write):
    text = write(diamond(), "--html").read_text()
    assert not re.search(r"\b(src|href)=|url\(|@import", text)


def test_the_timeline_agrees_with_the_memory_plan(graphc, write, tmp_path):
    sizes = ("--shape", "tokens=2x9")
    timeline = data_of(write(llama(3), "--html", *sizes))["timeline"]
    plan = graphc.inspect(tmp_path / "model.onnx", *sizes)
    assert max(live for live, _ in timeline["moments"]) == plan["memory"]["peak_live_bytes"]
    launches = [kernel for _, kernel in timeline["moments"] if kernel >= 0]
    assert len(launches) == sum(kernel["launches"] for kernel in plan["kernels"])
    assert not timeline["sizes_are_examples"]


def test_an_artifact_is_drawn_as_its_model_is(graphc, write, tmp_path):
    planned = data_of(write(llama(3), "--html"))
    graphc.compile(tmp_path / "model.onnx", tmp_path / "out", "--emit-only")
    stored = data_of(write(tmp_path / "out", "--html"))
    for report in (planned, stored):
        for diagram in report["diagrams"]:
            for box in diagram["boxes"]:
                del box["nodes"]  # an artifact has those of each kernel's first launch only
    for part in ("diagrams", "sources", "timeline"):
        assert stored[part] == planned[part]


@in_chromium
def test_a_repeated_block_is_folded_and_opens_to_its_kernels(graphc, write, tmp_path):
    seen = evaluate(
        write(llama(12), "--html"),
        """const folded = all(".card").length;
        const times = texts(".card .times");
        click(".card.block");
        const inside = texts(".frame .card.kernel .label");
        click(".frame .card.kernel");
        const source = texts(".source")[0];
        click(".card.block");
        return { times, inside, source, refolded: all(".card").length === folded };""",
    )
    block = max(graphc.inspect(tmp_path / "model.onnx")["subgraphs"], key=lambda it: it["nodes"])
    assert seen["times"] == [f"\N{MULTIPLICATION SIGN}{block['calls']}"]
    assert len(seen["inside"]) == block["launches"]
    assert f" {seen['inside'][0]}(" in seen["source"]
    assert seen["refolded"]


@pytest.mark.parametrize("options", [[], ["--carry", "auto"]])
def test_the_caches_of_a_decoder_are_inside_its_repeated_block(write, options):
    page = write(decoder(grouped=True, layers=8), "--html", *options)
    top, *inner = (diagram["boxes"] for diagram in data_of(page)["diagrams"])
    shown = [box["label"] for box in top if re.search("past|present", box["label"])]
    folded = [name for boxes in inner for box in boxes for name in box["ports"]]
    assert len(shown) <= 8
    assert len({*shown, *folded}) == 32
    assert any(box["label"].endswith("past*_key") for boxes in inner for box in boxes)
    assert "com_microsoft" not in page.read_text()


@in_chromium
def test_a_folded_cache_is_found_by_its_name(write):
    seen = evaluate(
        write(decoder(grouped=True, layers=8), "--html"),
        FAULTS + 'search("past5_value"); return texts(".frame .card.selected .label");',
    )
    assert seen == ["past*_value"]


@in_chromium
def test_partitions_have_colours_and_boundaries_have_bytes_and_reasons(write):
    seen = evaluate(
        write(diamond(), "--html", *ON_HOST),
        """click(".card.copy", "to the host");
        return {
          colours: all(".card.kernel").map((card) => getComputedStyle(card).backgroundColor),
          copies: texts(".card.copy .label"),
          details: byId("details").textContent,
        };""",
    )
    assert len(set(seen["colours"])) == 3
    assert seen["copies"] == ["256 B to the host", "256 B to the GPU"]
    assert "runs on the host, as --host-ops asks" in seen["details"]


@in_chromium
def test_a_host_kernel_shows_its_own_part_of_the_shared_file(write):
    seen = evaluate(
        write(llama(1), "--html", "--target", "cpu"),
        """return all(".card.kernel").map((card) => {
          card.click();
          return [card.querySelector(".label").textContent, texts(".source")[0]];
        });""",
    )
    assert len(seen) > 5
    for name, source in seen:
        assert re.findall(r'extern "C" void (\w+)', source) == [name]


@in_chromium
def test_names_from_the_model_stay_text(write):
    seen = evaluate(
        write(diamond(MARKUP), "--html", *ON_HOST),
        """const shown = [];
        for (const target of all(".card, #tabs button")) {
          target.click();
          shown.push(...texts(".label, code"), ...all("img").map(() => "an image"));
        }
        return shown;""",
    )
    assert {MARKUP, f"{MARKUP} matmul0"} <= set(seen)
    assert "an image" not in seen


@in_chromium
def test_branches_open_side_by_side(write):
    seen = evaluate(
        write(CASES / "control_flow/model.pt2", "--html"),
        """click("#expand");
        return [texts(".branch"), all(".card").length - allBoxes.length];""",
    )
    assert seen == [["then", "else"] * 2, 0]  # The program has two conditionals.


@in_chromium
@pytest.mark.parametrize("make", [tangled_graph, deep_chain])
def test_any_of_5000_nodes_is_found_and_brought_into_view(write, make):
    model = make(5000)
    name = model.graph.node[-1].name
    seen = evaluate(
        write(model, "--html", *ON_HOST, "--disable", "fuse,reuse"),
        FAULTS
        + f"""search("{name}");
        return {{
          cards: all(".card.kernel").length,
          faults: faults(model),
          visible: inView(all(".card.selected")[0]),
          nodes: texts("#details code"),
        }};""",
    )
    assert seen["cards"] > 4500
    assert seen["faults"] == 0
    assert seen["visible"]
    assert name in seen["nodes"]


def rendered_texts(path):
    result = subprocess.run(["dot", "-Tsvg", path], capture_output=True, text=True, check=True)
    assert result.stderr == ""
    return [text.text for text in ElementTree.fromstring(result.stdout).findall(".//{*}text")]


@in_graphviz
def test_graphviz_draws_partitions_copies_and_names(write):
    texts = rendered_texts(write(diamond(MARKUP), "--dot", *ON_HOST))
    assert {MARKUP, "partition 1 on host", "256 B to the host", "fused_matmul"} <= set(texts)


@in_graphviz
def test_graphviz_draws_a_repeated_block_once(write):
    texts = rendered_texts(write(llama(12), "--dot"))
    assert sum(bool(re.search(r" x1[12]$", text)) for text in texts) == 1
    assert len(texts) < 80
