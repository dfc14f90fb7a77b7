"""Text to a vector, with a sentence-embedding model on ONNX Runtime."""

import json
import os
from collections.abc import Sequence
from hashlib import file_digest

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Or the runtime reports to its makers as soon as it is imported.

import numpy as np
import onnxruntime
from tokenizers import Tokenizer, Truncation
from xxhash import xxh3_64, xxh3_64_hexdigest

from engine.semantic.loading import ModelFiles
from engine.semantic.vectors import Vectors, quantised

_MAX_TOKENS = 256
_FATAL_ONLY = 4  # Faults arrive as exceptions too.


class Encoder:
    """Safe to share between threads. Each call uses one core."""

    def __init__(self, files: ModelFiles) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_ONLY
        self._session = onnxruntime.InferenceSession(files.weights, options, providers=["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        self._tokenizer = Tokenizer.from_file(files.tokenizer).compile()
        pooling = json.loads(files.pooling.read_bytes()) if files.pooling else {}
        self._first_token = bool(pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls")
        self.dimensions = self.encode(["a first text, to prove that the model runs"]).shape[1]
        self.space = self._fingerprint(files)  # Vectors can be compared only if this is equal.

    def encode(self, texts: Sequence[str]) -> Vectors:
        # In a batch, a quantised model's result for one text depends on the others, and it is no faster.
        return quantised(np.array([self._pooled(text) for text in texts]))

    def _pooled(self, text: str) -> np.ndarray:
        valid = text.encode(errors="replace").decode()
        tokens = self._tokenizer.encode(valid, padding=None, truncation=Truncation(_MAX_TOKENS))
        given = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        if unknown := set(self._inputs) - given.keys():
            raise ValueError(f"it is not a model for sentence embeddings, since it asks for {min(unknown)}")
        feed = {name: np.array([given[name]], dtype=np.int64) for name in self._inputs}
        states: np.ndarray = self._session.run([self._output], feed)[0][0]
        return states if states.ndim == 1 else np.asarray(states[0] if self._first_token else states.mean(axis=0))

    def _fingerprint(self, files: ModelFiles) -> str:
        digests = [str(self._first_token)]
        for path in (*sorted(files.weights.parent.glob(f"{files.weights.name}*")), files.tokenizer):
            with path.open("rb") as file:
                digests.append(file_digest(file, xxh3_64).hexdigest())
        return xxh3_64_hexdigest(" ".join(digests).encode())
