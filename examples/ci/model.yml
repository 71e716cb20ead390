# A GitHub Actions workflow: copy it to .github/workflows/, and set the three paths.
# The repository variable GRAPHC_WHEEL holds the address of your build of graphc's wheel.
name: model
on: [push, pull_request]

permissions:
  contents: read

env:
  MODEL: examples/digits/digits.onnx
  SAMPLES: examples/digits # with input.npz and expected.npz
  GOLDEN: build/golden

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "graphc[cuda] @ ${{ vars.GRAPHC_WHEEL }}"

      - name: The partitions and kernels are the reviewed ones
        run: graphc compile "$MODEL" -o out --check "$GOLDEN"
      - name: The CUDA kernels give the expected numbers, on the simulator
        run: graphc run out --device sim -i "$SAMPLES/input.npz" --expect "$SAMPLES/expected.npz"

      - name: Draw the model for the reviewer
        if: failure()
        run: graphc inspect "$MODEL" --html report.html
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: report
          path: report.html
