"""A Stepper as one ONNX file. Every module but `step` needs the export extra."""

import os

# ONNX Runtime's official builds send usage data to Microsoft unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
