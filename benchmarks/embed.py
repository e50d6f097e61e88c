"""Real sentence embeddings for speed.py: lines of the installed packages' docstrings, by all-MiniLM-L6-v2.

python benchmarks/embed.py FILE.npy [--count N]
"""

import argparse
import re
import sysconfig
from itertools import islice
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"


def sentences():
    seen = set()
    for path in sorted(Path(sysconfig.get_path("purelib")).rglob("*.py")):
        for line in re.findall(r"[A-Z][a-z]+(?: [a-z]+,?){3,9}", path.read_text(errors="replace")):
            if line not in seen:
                seen.add(line)
                yield line


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--count", type=int, default=60_000)
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    lines, rows = sorted(islice(sentences(), arguments.count), key=len), []
    for start in range(0, len(lines), 128):
        batch = tokenizer.encode_batch(lines[start : start + 128])
        tokens, mask = (
            np.array([each.ids for each in batch]),
            np.array([each.attention_mask for each in batch]),
        )
        feed = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
        pooled = (session.run(None, feed)[0] * mask[..., None]).sum(axis=1)
        rows.append(pooled / np.linalg.norm(pooled, axis=1, keepdims=True))
    np.save(arguments.file, np.concatenate(rows).astype(np.float32))


if __name__ == "__main__":
    main()
