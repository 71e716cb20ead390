"""Random operators, which no oracle can check value by value."""

import numpy as np
import onnx

from support.onnx_text import model_from

COUNT = 4096
SPREAD = 5 / COUNT**0.5  # five standard errors of a mean of unit variance


def test_draws(graphc, tmp_path):
    nodes = f"""u = RandomUniformLike <low = 2.0, high = 4.0> (p)
        twin = RandomUniformLike <low = 2.0, high = 4.0> (p)
        n = RandomNormalLike <seed = 7.0, scale = 3.0> (p)
        same = RandomNormal <seed = 7.0, scale = 3.0, shape = [{COUNT}]> ()
        heads = Bernoulli (p)
        classes = Multinomial <sample_size = {COUNT}> (logits)
        dropped = Dropout (p, , yes)
        turns = Loop (nine, yes) <body = b (int64 i, bool c) => (bool more, float[1] draw) {{
            more = Identity (c)
            draw = RandomUniform <shape = [1]> ()
        }}>"""
    inputs = {"p": np.full(COUNT, 0.25, np.float32)}
    weights = {"logits": np.log(np.array([[1, 3]], np.float32))}
    weights |= {"yes": np.array(True), "nine": np.array(9)}
    model = model_from(nodes, inputs, weights, "u, twin, n, same, heads, classes, dropped, turns")
    onnx.save(model, tmp_path / "model.onnx")
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out")

    def run():
        return graphc.run(artifact, inputs, "--state", tmp_path / "state.npz").outputs

    u, twin, n, same, heads, classes, dropped, turns = run()
    assert 2 <= u.min() < u.max() <= 4
    assert abs(u.mean() - 3) < SPREAD
    assert abs(np.corrcoef(u, twin)[0, 1]) < SPREAD
    assert abs(n.mean() / 3) < SPREAD
    assert abs(n.std() / 3 - 1) < SPREAD
    np.testing.assert_array_equal(n, same)
    assert abs(heads.mean() - 0.25) < SPREAD / 2
    assert abs(classes.mean() - 0.75) < SPREAD / 2
    assert set(dropped) == {0, 0.5}
    assert len(np.unique(turns)) == 9
    assert abs(np.corrcoef(u, run()[0])[0, 1]) < SPREAD
