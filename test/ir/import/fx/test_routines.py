"""torchvision's operators and `stft` mean what ONNX's do, as ONNX Runtime computes those."""

import numpy as np

from support.cases import evaluator_failures
from support.fx_cases import write_graph
from support.onnx_text import ints, model_from, normal, reseed, uniform
from support.tool import reference_outputs


def test_they_agree_with_their_onnx_counterparts(tmp_path):
    reseed()
    corners = uniform(0, 9, 40, 2)
    boxes = np.concatenate([corners, corners + uniform(1, 6, 40, 2)], 1)
    images, scores, x, signal = np.arange(40) % 2, normal(40), normal(2, 3, 7, 8), normal(2, 50)
    window = uniform(0, 1, 9)
    nodes = """kept = NonMaxSuppression(all, scores, limit, overlap)
        pooled = RoiAlign <output_height = 2, output_width = 3, spatial_scale = 0.5> (x, boxes, i)
        spectrum = STFT(signal, hop, window)"""
    given = {"all": boxes[None], "scores": scores[None, None], "x": x, "boxes": boxes, "i": images}
    given |= {"signal": signal[..., None], "window": np.pad(window, (1, 2))}
    weights = {"limit": ints(40), "overlap": np.float32([0.25]), "hop": np.array(3)}
    model = model_from(nodes, given, weights, "kept, pooled, spectrum")
    kept, pooled, spectrum = reference_outputs(model, given)

    write_graph(
        tmp_path / "graph.py",
        'rois: "f32[40, 5]", scores: "f32[40]", x: "f32[2, 3, 7, 8]", signal: "f32[2, 50]", '
        'window: "f32[9]"',
        "boxes = aten.slice.Tensor(rois, 1, 1, 5)",
        "kept = torch.ops.torchvision.nms.default(boxes, scores, 0.25)",
        "pooled = torch.ops.torchvision.roi_align.default(x, rois, 0.5, 2, 3, -1, True)",
        "z = aten.stft.default(signal, 12, None, 9, window, True, None, True)",
        "spectrum = aten.view_as_real.default(z)",
        "return (kept, pooled, spectrum)",
    )
    (tmp_path / "case.json").write_text('{"model": "graph.py", "tolerance": 1e-5}')
    rois = np.concatenate([images[:, None].astype(np.float32), boxes], 1)
    np.savez(tmp_path / "in0.npz", rois=rois, scores=scores, x=x, signal=signal, window=window)
    outputs = {"0": kept[:, 2], "1": pooled, "2": spectrum.swapaxes(1, 2) / 12**0.5}
    np.savez(tmp_path / "out0.npz", **outputs)
    assert evaluator_failures(tmp_path) == {}
