"""An exported file as a stranger would use it: with stock ONNX Runtime, and only the metadata to go by."""

import json
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime


class Exported:
    def __init__(self, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self.texts = self.session.get_modelmeta().custom_metadata_map
        self.facts = {key: json.loads(text) for key, text in self.texts.items() if not key.startswith("reference.")}
        self.dtype = {"tensor(float)": np.float32, "tensor(double)": np.float64}[self.session.get_inputs()[0].type]

    def __call__(self, **inputs):
        (output,) = self.session.run(None, {name: np.ascontiguousarray(x, self.dtype) for name, x in inputs.items()})
        return output

    def stacked(self, role, named):
        """Join values by name into one input, spreading those without a grid over it."""
        port = self.facts["inputs"][role]
        values = [np.asarray(named[name]) for name in port["names"]]
        values = [x.reshape(x.shape + (1,) * (len(port["axes"]) - 1 - x.ndim)) for x in values]
        return np.stack(np.broadcast_arrays(*values), 2 if port["times"] else 1)

    def rollout(self, frames, steps, **given):
        """Do as `Surrogate.rollout` does, from at least as many frames as the model reads."""
        inputs = {role: self.stacked(role, named) for role, named in given.items()}
        times, newest, future = self.facts["inputs"]["state"]["times"], frames.shape[1] - 1, []
        state, forcing = frames[:, newest + np.array(times or 0)], inputs.get("forcing")
        for done in range(0, steps, new := self.facts["frames_per_call"]):
            if forcing is not None:
                inputs["forcing"] = forcing[:, newest + done + np.array(self.facts["inputs"]["forcing"]["times"])]
            state = self(state=state, **inputs)
            future.append(state[:, -new:] if times else state[:, None])
        return np.concatenate(future, 1)[:, :steps]


def assert_close(found, expected):
    """Allow 1e-4 of each field's spread, and one float32 spacing for each step so far."""
    assert found.shape == expected.shape
    assert np.array_equal(np.isnan(found), np.isnan(expected))
    pooled = (0, 1, *range(3, expected.ndim))
    steps = np.arange(1, expected.shape[1] + 1).reshape(-1, *[1] * (expected.ndim - 2))
    spacing = np.spacing(np.nanmax(np.abs(expected), pooled, keepdims=True))
    allowed = 1e-4 * np.nanstd(expected.astype(np.float64), pooled, keepdims=True) + steps * spacing
    assert np.nanmax(np.abs(found - expected) / allowed) <= 1


def assert_rolls_out_alike(model, path, frames, *, time_factor=1, **given):
    """Compare ten steps at two batch sizes, neither of them the one that was traced."""
    exported = Exported(path)
    for batch in (1, 5):
        some = {role: {name: values[:batch] for name, values in named.items()} for role, named in given.items()}
        expected = model.rollout(frames[:batch], 10, time_factor=time_factor, **some)
        assert_close(exported.rollout(frames[:batch], 10, **some), expected)
    # A model that hardly moved the state would pass whatever became of its network.
    assert np.nanstd((expected[:, -1] - frames[:5, -1])[:, 0]) > 0.02 * np.nanstd(frames[:5, :, 0])
    return exported
