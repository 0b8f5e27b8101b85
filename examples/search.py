"""Finds the lines of a text file that are nearest in meaning to a query, with MiniLM.

    plait serve hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx
    python examples/search.py examples/sentences.txt "Will I need an umbrella?"

Needs tokenizers and tritonclient[http].
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tritonclient.http import InferenceServerClient, InferInput

IN_FLIGHT = 32


def tokenize(texts: Sequence[str], file: str) -> list[np.ndarray]:
    tokenizer = Tokenizer.from_file(file)
    tokenizer.padding = None
    return [np.array([row.ids], np.int64) for row in tokenizer.compile().encode_batch(list(texts))]


def inputs_for(ids: np.ndarray) -> list[InferInput]:
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    return [InferInput(name, x.shape, "INT64").set_data_from_numpy(x) for name, x in feeds.items()]


def embed(client: InferenceServerClient, model: str, rows: Sequence[np.ndarray]) -> np.ndarray:
    """Unit vectors. Each text is its own request, unpadded: the server runs them together."""
    vectors = []
    for start in range(0, len(rows), IN_FLIGHT):
        sent = [
            client.async_infer(model, inputs_for(ids)) for ids in rows[start : start + IN_FLIGHT]
        ]
        vectors += [each.get_result().as_numpy("last_hidden_state")[0].mean(0) for each in sent]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, help="UTF-8 text, with one sentence to a line")
    parser.add_argument("query")
    parser.add_argument("--top", type=int, default=3, help="how many lines to show")
    parser.add_argument("--server", default="127.0.0.1:8000", metavar="HOST:PORT")
    parser.add_argument("--model", default="all-MiniLM-L6-v2", help="its name on the server")
    parser.add_argument("--tokenizer", help="a tokenizer.json (default: MiniLM's, from the hub)")
    options = parser.parse_args()

    lines = [line.strip() for line in options.file.read_text("utf-8-sig").splitlines()]
    if not (lines := list(filter(None, lines))):
        parser.error(f"{options.file} holds no text")
    tokenizer = options.tokenizer or hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")
    with InferenceServerClient(options.server, concurrency=IN_FLIGHT) as client:
        vectors = embed(client, options.model, tokenize([options.query, *lines], tokenizer))
    scores = vectors[1:] @ vectors[0]
    for index in np.argsort(-scores)[: options.top]:
        print(f"{scores[index]:.3f}  {lines[index]}")


if __name__ == "__main__":
    main()
