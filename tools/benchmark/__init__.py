"""The side-by-side benchmark against ONNX Runtime, and the real models that it shares with the tests."""
