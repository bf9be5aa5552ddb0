"""A perceptron with one hidden layer, and its gradients as NumPy computes them."""

import numpy as np

from graph import Graph, floats


class Perceptron(Graph):
    def __init__(self, sizes=(4, 8, 5), batch="batch", dtype=np.float32, has_softmax=False):
        super().__init__()
        self.weights = {}
        x = self.input("x", [batch, sizes[0]], dtype)
        for index, name in enumerate(("hidden", "head")):
            width, height = sizes[index : index + 2]
            own = {f"{name}.weight": floats(height, width, seed=index) / width**0.5, f"{name}.bias": floats(height)}
            self.weights |= {key: value.astype(dtype) for key, value in own.items()}
            with self.module(name):
                x = self.Gemm(x, *(self.initializer(self.weights[key], key) for key in own), transB=1)
                x = self.Tanh(x) if index == 0 else x
        self.output(self.node("Softmax" if has_softmax else "Identity", x, outputs=["y"]), [batch, sizes[2]], dtype)

    def scores(self, x):
        return self._hidden(x) @ self.weights["head.weight"].T + self.weights["head.bias"]

    def gradients(self, x, cotangent):
        """Of the input and of each weight, for a cotangent of the scores."""
        hidden = self._hidden(x)
        inner = cotangent.astype("f8") @ self.weights["head.weight"] * (1 - hidden**2)
        return {
            "x": inner @ self.weights["hidden.weight"],
            "hidden.weight": inner.T @ x,
            "hidden.bias": inner.sum(0),
            "head.weight": cotangent.T @ hidden,
            "head.bias": cotangent.sum(0, "f8"),
        }

    def descend(self, x, targets, loss, rate, trained=""):
        """A step of plain SGD on the weights whose names start so. Returns the loss. Classes are one-hot."""
        scores = self.scores(x)
        if loss == "mse":
            value, cotangent = np.mean((scores - targets) ** 2), 2 * (scores - targets) / scores.size
        else:
            shares = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
            value, cotangent = -np.sum(targets * np.log(shares)) / len(x), (shares - targets) / len(x)
        for name, gradient in self.gradients(x, cotangent).items():
            if name != "x" and name.startswith(trained):
                self.weights[name] = self.weights[name] - rate * gradient
        return value

    def _hidden(self, x):
        return np.tanh(x.astype("f8") @ self.weights["hidden.weight"].T + self.weights["hidden.bias"])


def assert_near(actual, expected, tolerance=1e-5):
    """For arrays by name, each relative to its largest element."""
    for name, array in actual.items():
        assert array.shape == expected[name].shape, name
        bound = tolerance * np.abs(expected[name]).max()
        np.testing.assert_allclose(array.astype("f8"), expected[name], rtol=0, atol=bound, err_msg=name)
